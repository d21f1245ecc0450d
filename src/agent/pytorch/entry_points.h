/*
 * entry_points.h: the functions at::_ops::NAME::call of libtorch_cpu.so. C++ enters each operator
 * of ATen through its own, which stays on the native stack until the operator ends.
 */
#pragma once
#include <stdbool.h>
#include <stdint.h>

/* Once, with the library's handle. False if there are none to be found. */
bool entry_points_load(void *library);

/* The start of the one that holds `address`, or 0. Unlike dladdr it takes no lock. */
uintptr_t entry_points_find(uintptr_t address);
