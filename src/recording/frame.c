#include "recording/frame.h"

#include <string.h>

#define XXH_INLINE_ALL
#include <xxhash.h>

#include "recording/reader.h"

#define CHECK_BYTES 4

static uint8_t *put(uint8_t *out, uint64_t value, int bytes)
{
	for (int i = 0; i < bytes; i++)
		*out++ = (uint8_t)(value >> (8 * i));
	return out;
}

static uint64_t take(const uint8_t **in, int bytes)
{
	uint64_t value = 0;

	for (int i = 0; i < bytes; i++)
		value |= (uint64_t)(*in)[i] << (8 * i);
	*in += bytes;
	return value;
}

uint64_t frame_checksum(const void *data, size_t size)
{
	return XXH3_64bits(data, size);
}

/* Each header ends with the low half of the checksum of what comes before. */
static void seal(uint8_t *header, size_t size)
{
	put(header + size - CHECK_BYTES, frame_checksum(header, size - CHECK_BYTES), CHECK_BYTES);
}

static bool is_sealed(const uint8_t *header, size_t size)
{
	const uint8_t *check = header + size - CHECK_BYTES;

	return take(&check, CHECK_BYTES) == (uint32_t)frame_checksum(header, size - CHECK_BYTES);
}

static uint8_t *put_marker(uint8_t *out, const char *marker, int bytes)
{
	for (int i = 0; i < bytes; i++)
		*out++ = (uint8_t)marker[i];
	return out;
}

void frame_put_file(uint8_t out[FRAME_FILE_BYTES])
{
	put(put_marker(out, FRAME_MAGIC, FRAME_MAGIC_BYTES), FORMAT_VERSION, 4);
	seal(out, FRAME_FILE_BYTES);
}

uint32_t frame_get_file(const uint8_t in[FRAME_FILE_BYTES])
{
	const uint8_t *version = in + FRAME_MAGIC_BYTES;

	if (memcmp(in, FRAME_MAGIC, FRAME_MAGIC_BYTES) != 0 || !is_sealed(in, FRAME_FILE_BYTES))
		return 0;
	return (uint32_t)take(&version, 4);
}

void frame_put_chunk(uint8_t out[FRAME_CHUNK_BYTES], const struct chunk_info *info)
{
	uint8_t *next = put_marker(out, FRAME_SYNC, FRAME_SYNC_BYTES);

	next = put(next, info->stored_bytes, 4);
	next = put(next, info->raw_bytes, 4);
	next = put(next, info->sequence, 4);
	next = put(next, info->types, 4);
	next = put(next, (uint64_t)info->first_ns, 8);
	next = put(next, (uint64_t)info->last_ns, 8);
	next = put(next, (uint64_t)info->settled_ns, 8);
	next = put(next, info->checksum, 8);
	put(next, 0, 4);
	seal(out, FRAME_CHUNK_BYTES);
}

static bool is_time(int64_t ns)
{
	return ns >= 0 && ns <= RECORD_MAX_TIME_NS;
}

bool frame_get_chunk(const uint8_t in[FRAME_CHUNK_BYTES], struct chunk_info *info)
{
	const uint8_t *next = in + FRAME_SYNC_BYTES;

	if (memcmp(in, FRAME_SYNC, FRAME_SYNC_BYTES) != 0 || !is_sealed(in, FRAME_CHUNK_BYTES))
		return false;
	info->stored_bytes = (uint32_t)take(&next, 4);
	info->raw_bytes = (uint32_t)take(&next, 4);
	info->sequence = (uint32_t)take(&next, 4);
	info->types = (uint32_t)take(&next, 4);
	info->first_ns = (int64_t)take(&next, 8);
	info->last_ns = (int64_t)take(&next, 8);
	info->settled_ns = (int64_t)take(&next, 8);
	info->checksum = take(&next, 8);
	return is_time(info->first_ns) && is_time(info->last_ns) && is_time(info->settled_ns) &&
	       info->first_ns <= info->last_ns;
}
