/* version.h: the release number. The recording format has its own, in recording/frame.h. */
#pragma once

#define GPUTAP_VERSION "0.1.0"
