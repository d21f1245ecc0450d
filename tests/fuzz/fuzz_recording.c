/* fuzz_recording.c: an input is a job's streams, one after the other (`cat job/[a-z]*.gtap`).
 * Checksums would stop blind changes at the door, so most are made inside a chunk, which is then
 * packed and sealed again. */
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <zstd.h>

#include "cli/verbs.h"
#include "recording/frame.h"
#include "recording/layout.h"
#include "recording/reader.h"
#include "support.h"

#define JOB "run/" LAYOUT_JOB_PREFIX "fuzz"
#define MAX_STREAMS 16
#define MAX_CHUNKS 256
#define MAX_BYTES (1 << 18)

size_t LLVMFuzzerMutate(uint8_t *data, size_t size, size_t max_size);
size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t max_size, unsigned int seed);

/* An input runs one of these, or all if FUZZ_EVERY_COMMAND is set. */
static const char *const commands[] = {
	"report run",
	"report run --json --overlap",
	"report run --overlap --variants --steps",
	"report run --print-api-trace --print-api-summary",
	"report run --by range",
	"report run --by rank",
	"report run --by gpu",
	"export run --format launches -o -",
	"export run --format samples -o -",
	"export run --format nvprof -o -",
	"export run --format html -o out",
	"export run --format perfetto -o out",
	"export run --format sqlite -o out",
	"diff run run",
};

#define COUNT (sizeof(commands) / sizeof(commands[0]))

static size_t find_chunks(const uint8_t *data, size_t size, struct chunk_info *chunks)
{
	size_t count = 0;

	for (size_t at = 0; at + FRAME_CHUNK_BYTES <= size && count < MAX_CHUNKS; at++) {
		if (frame_get_chunk(data + at, &chunks[count]) &&
		    chunks[count].stored_bytes <= size - at - FRAME_CHUNK_BYTES)
			chunks[count++].offset = (int64_t)at;
	}
	return count;
}

/* Returns the new size, or 0 with the data unchanged. */
static size_t mutate_chunk(uint8_t *data, size_t size, size_t max_size, struct chunk_info info,
			   unsigned int choice)
{
	static uint8_t raw[MAX_BYTES], packed[ZSTD_COMPRESSBOUND(MAX_BYTES)];
	uint8_t *body = data + info.offset + FRAME_CHUNK_BYTES;
	size_t after = size - (size_t)(body - data) - info.stored_bytes;
	size_t raw_size = ZSTD_decompress(raw, sizeof(raw), body, info.stored_bytes), packed_size;

	if (ZSTD_isError(raw_size) || !raw_size)
		return 0;
	/* Sections hold their lengths, so a change that keeps the size gets further. */
	if (choice % 4)
		LLVMFuzzerMutate(raw, raw_size, raw_size);
	else
		raw_size = LLVMFuzzerMutate(raw, raw_size, sizeof(raw));
	packed_size = ZSTD_compress(packed, sizeof(packed), raw, raw_size, 1);
	size = size - info.stored_bytes + packed_size;
	if (size > max_size)
		return 0;
	memmove(body + packed_size, body + info.stored_bytes, after);
	memcpy(body, packed, packed_size);
	if (choice % 7 == 0)
		LLVMFuzzerMutate((uint8_t *)&info, sizeof(info), sizeof(info));
	else if (choice % 7 == 1)
		info.last_ns = RECORD_MAX_TIME_NS;
	info.raw_bytes = (uint32_t)raw_size;
	info.stored_bytes = (uint32_t)packed_size;
	info.checksum = frame_checksum(packed, packed_size);
	frame_put_chunk(body - FRAME_CHUNK_BYTES, &info);
	return size;
}

size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t max_size, unsigned int seed)
{
	struct chunk_info chunks[MAX_CHUNKS];
	size_t count = find_chunks(data, size, chunks), new_size = 0;

	if (count && seed % 16)
		new_size =
			mutate_chunk(data, size, max_size, chunks[(seed >> 4) % count], seed >> 16);
	return new_size ? new_size : LLVMFuzzerMutate(data, size, max_size);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	size_t chosen = frame_checksum(data, size) % COUNT;
	bool every = getenv("FUZZ_EVERY_COMMAND") != NULL;
	char path[64];

	scratch_enter();
	expect(!mkdir("run", 0700) && !mkdir(JOB, 0700));
	for (int i = 0; size && i < MAX_STREAMS; i++) {
		size_t piece = first_piece(data, size, FRAME_MAGIC);

		snprintf(path, sizeof(path), JOB "/%02d" LAYOUT_STREAM_SUFFIX, i);
		scratch_write(path, data, piece);
		data += piece;
		size -= piece;
	}
	for (size_t i = 0; i < COUNT; i++) {
		int status = every || i == chosen ? run_verb(commands[i]) : 0;

		expect(status == 0 || status == EXIT_BAD_INPUT);
		remove("out");
	}
	scratch_leave();
	return 0;
}
