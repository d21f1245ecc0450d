/* The stream format: what is written comes back, and damage costs only its own chunk. */
#include <fcntl.h>
#include <limits.h>
#include <math.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stdint.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include <cmocka.h>

#include "base/buf.h"
#include "base/clock.h"
#include "base/error.h"
#include "base/io.h"
#include "recording/frame.h"
#include "recording/identity.h"
#include "recording/layout.h"
#include "recording/payload.h"
#include "recording/reader.h"
#include "recording/spool.h"
#include "recording/writer.h"

#define CHUNKS 3
#define ROWS 20
#define EPOCH_NS INT64_C(1798000000123456789)

struct scene {
	char recording[32], job[PATH_MAX], stream[PATH_MAX];
	struct buf bytes;
	struct decoder *decoder;
	struct batch batch;
};

static const struct stream_record identity = {
	.role = ROLE_AGENT, .host = "n/1", .pid = 7, .rank = -1
};

static struct launch_record launch_at(int chunk, int row)
{
	int64_t start_ns = EPOCH_NS + chunk * NS_PER_S + (row * 7 % ROWS) * INT64_C(1001);

	return (struct launch_record){ .start_ns = start_ns,
				       .end_ns = start_ns + row,
				       .shape = row % 2,
				       .correlation = 100 - row,
				       .graph_node = row % 3 ? INT64_MAX : INT64_MIN };
}

static void fill(struct batch *b, int chunk)
{
	for (int row = 0; row < ROWS; row++) {
		struct launch_record launch = launch_at(chunk, row);
		struct shape_record shape = { .name = row % 2 ? "odd\n\xff" : "even",
					      .grid_x = 132 };

		assert_int_equal(batch_add_shape(b, &shape), launch.shape);
		assert_int_equal(batch_add(b, RECORD_LAUNCH, &launch), 0);
	}
	assert_int_equal(batch_add(b, RECORD_RUN, &(struct run_record){ .gpu = "GPU-0" }), 0);
	for (int i = 0; i < 3; i++)
		assert_int_equal(
			batch_add(b, RECORD_COUNTER, &(struct counter_record){ .name = "c" }), 0);
	assert_int_equal(batch_add_sample(b, EPOCH_NS, EPOCH_NS + 5, (double[]){ 96, 0.25, 0 }), 0);
	assert_int_equal(batch_add_sample(b, EPOCH_NS + 5, EPOCH_NS + 9, (double[]){ 64, NAN, 0 }),
			 0);
}

static void check(const struct batch *b, int chunk)
{
	assert_int_equal(b->launches.n, ROWS);
	for (int row = 0; row < ROWS; row++) {
		struct launch_record expected = launch_at(chunk, row);

		assert_memory_equal(&b->launches.at[row], &expected, sizeof(expected));
	}
	assert_string_equal(b->shapes.at[1].name, "odd\n\xff");
	assert_string_equal(b->shapes.at[1].range, "");
	assert_string_equal(b->streams.at[0].host, "n/1");
	assert_memory_equal(b->values.at, ((double[]){ 96, 0.25, 0, 64, NAN, 0 }),
			    6 * sizeof(double));
}

static int set_up(void **state)
{
	struct scene *s = calloc(1, sizeof(*s));
	struct layout_streams streams;
	struct writer *writer;

	*state = s;
	snprintf(s->recording, sizeof(s->recording), "/tmp/gputap-test-XXXXXX");
	assert_non_null(mkdtemp(s->recording));
	assert_int_equal(layout_make_job(s->recording, "../a b", s->job, NULL), 0);
	assert_int_equal(writer_open(&writer, s->job, &identity, NULL), 0);
	for (int chunk = 0; chunk < CHUNKS; chunk++) {
		fill(&s->batch, chunk);
		assert_int_equal(writer_put(writer, &s->batch, NULL), 0);
	}
	assert_int_equal(writer_close(writer, NULL), 0);
	assert_int_equal(layout_list_streams(s->job, &streams, NULL), 0);
	snprintf(s->stream, sizeof(s->stream), "%s", streams.paths.at[0]);
	layout_streams_free(&streams);
	s->decoder = decoder_new();
	return io_read_file(s->stream, SIZE_MAX, &s->bytes, NULL);
}

static int tear_down(void **state)
{
	struct scene *s = *state;
	int rc;

	unlink(s->stream);
	layout_remove_job(s->job, NULL);
	rc = rmdir(s->recording);
	decoder_free(s->decoder);
	batch_free(&s->batch);
	buf_free(&s->bytes);
	free(s);
	return rc;
}

static void write_file(const char *path, const void *bytes, size_t size)
{
	int fd;

	unlink(path);
	fd = open(path, O_WRONLY | O_CREAT, 0600);
	assert_int_equal(io_write_all(fd, bytes, size), 0);
	close(fd);
}

/* Returns how many chunks came back, each of them right. */
static int read_back(struct scene *s, size_t size, bool *marked)
{
	struct reader *r;
	int whole = 0;

	write_file(s->stream, s->bytes.at, size);
	assert_int_equal(reader_open(&r, s->stream, NULL), 0);
	*marked = r->torn || r->damaged_spans;
	for (size_t i = 0; i < r->chunks.n; i++) {
		if (reader_read(r, i, RECORDS_ALL, s->decoder, &s->batch, NULL) < 0) {
			*marked = true;
			continue;
		}
		check(&s->batch, (int)r->chunks.at[i].sequence);
		whole++;
	}
	reader_close(r);
	return whole;
}

static void every_prefix_gives_its_whole_chunks(void **state)
{
	struct scene *s = *state;
	int before = 0;

	for (size_t size = 0; size <= s->bytes.n; size++) {
		bool marked;
		int whole = read_back(s, size, &marked);

		assert_in_range(whole, before, before + 1);
		assert_int_equal(marked, whole == before && size != FRAME_FILE_BYTES);
		before = whole;
	}
	assert_int_equal(before, CHUNKS);
}

static void any_changed_byte_is_noticed_and_costs_one_chunk(void **state)
{
	struct scene *s = *state;

	for (size_t at = 0; at < s->bytes.n; at++) {
		bool marked;

		s->bytes.at[at] ^= (char)(1 << at % 8);
		assert_int_equal(read_back(s, s->bytes.n, &marked),
				 at < FRAME_FILE_BYTES ? CHUNKS : CHUNKS - 1);
		assert_true(marked);
		s->bytes.at[at] ^= (char)(1 << at % 8);
	}
}

static void repeated_chunks_count_once(void **state)
{
	struct scene *s = *state;
	size_t size = s->bytes.n;
	bool marked;

	assert_non_null(buf_room(&s->bytes, size));
	buf_add(&s->bytes, s->bytes.at, size);
	assert_int_equal(read_back(s, s->bytes.n, &marked), CHUNKS);
	assert_true(marked);
}

static void other_files_and_newer_formats_are_refused_with_a_reason(void **state)
{
	struct scene *s = *state;
	struct reader *r;
	struct error err;
	uint32_t seal;

	write_file(s->stream, "start_ns,end_ns\n1,2\n", 20);
	assert_int_equal(reader_open(&r, s->stream, &err), -EBADMSG);
	assert_non_null(strstr(err.text, "not a recording"));

	s->bytes.at[FRAME_MAGIC_BYTES] = FORMAT_VERSION + 1;
	seal = (uint32_t)frame_checksum(s->bytes.at, FRAME_FILE_BYTES - sizeof(seal));
	memcpy(s->bytes.at + FRAME_FILE_BYTES - sizeof(seal), &seal, sizeof(seal));
	write_file(s->stream, s->bytes.at, s->bytes.n);
	assert_int_equal(reader_open(&r, s->stream, &err), -EPROTONOSUPPORT);
	assert_non_null(strstr(err.text, "use a newer gputap"));
}

static void unknown_types_and_columns_are_skipped_and_missing_ones_are_empty(void **state)
{
	static const uint8_t payload[] = {
		RECORD_ANCHOR, 14, 1, 3, 0, 0, 1, 2, 0, 0, 1, 4, 9, 0, 1, 99, /* a third column */
		RECORD_NOTICE, 6,  1, 1, 0, 1, 1, 6,			      /* no text */
		100,	       2,  7, 7,
	};
	struct batch *b = &((struct scene *)*state)->batch;

	assert_int_equal(payload_parse(payload, sizeof(payload), RECORDS_ALL, b), 0);
	assert_int_equal(b->anchors.at[0].realtime_ns, 2);
	assert_int_equal(b->notices.at[0].time_ns, 6);
	assert_string_equal(b->notices.at[0].text, "");
}

static void a_billion_rows_in_a_few_bytes_are_refused(void **state)
{
	static const uint8_t payload[] = { RECORD_LAUNCH, 6, 0x80, 0x94, 0xeb, 0xdc, 0x03, 0 };
	struct batch *b = &((struct scene *)*state)->batch;

	assert_int_equal(payload_parse(payload, sizeof(payload), RECORDS_ALL, b), -EFBIG);
}

static void removing_a_job_spares_other_files(void **state)
{
	struct scene *s = *state;
	char notes[PATH_MAX];

	assert_string_equal(strrchr(s->job, '/'), "/job-.._a_b");
	assert_int_equal(io_join(notes, s->job, "notes" LAYOUT_STREAM_SUFFIX, NULL), 0);
	write_file(notes, "mine", 4);
	assert_int_equal(layout_remove_job(s->job, NULL), 0);
	assert_int_equal(access(s->stream, F_OK), -1);
	assert_int_equal(unlink(notes), 0);
}

static void a_spool_says_when_its_folder_is_deleted(void **state)
{
	struct scene *s = *state;
	struct spool *spool;
	struct error err;

	assert_int_equal(spool_open(&spool, s->job, &identity, NULL), 0);
	fill(&s->batch, 0);
	spool_put(spool, &s->batch);
	assert_int_equal(spool_sync(spool, 60 * NS_PER_S), 0);
	assert_int_equal(layout_remove_job(s->job, NULL), 0);
	fill(&s->batch, 1);
	spool_put(spool, &s->batch);
	assert_int_equal(spool_sync(spool, 60 * NS_PER_S), -ENOENT);
	assert_int_equal(spool_check(spool, &err), -ENOENT);
	assert_non_null(strstr(err.text, "was deleted"));
	spool_close(spool, 60 * NS_PER_S);
}

static void times_on_both_sides_of_a_clock_step_are_put_right(void **state)
{
	static const int64_t steps_ns[] = { 3600 * NS_PER_S, -3600 * NS_PER_S };
	struct batch *b = &((struct scene *)*state)->batch;

	for (size_t i = 0; i < ARRAY_SIZE(steps_ns); i++) {
		struct identity id;
		int64_t then_ns;

		/* As if the clock had read that much less when the stream began. */
		identity_init(&id, ROLE_AGENT, "job-1");
		id.offset_ns = id.previous_offset_ns = id.record.clock_offset_ns -= steps_ns[i];
		then_ns = id.checked_ns = identity_now_ns(&id);
		assert_true(identity_watch_clock(&id, b));
		assert_false(identity_watch_clock(&id, b));
		assert_int_equal(b->gaps.at[i].kind, GAP_CLOCK);
		assert_int_equal(identity_correction_ns(&id, then_ns - NS_PER_S), 0);
		assert_true(llabs(identity_correction_ns(&id, clock_realtime_ns() - NS_PER_MS) +
				  steps_ns[i]) < NS_PER_MS);
	}
}

/* One step of BERT on an H100, with 364 origins. It took 10.5 bytes a launch as it was recorded. */
static void origins_are_packed_tightly_and_come_back(void **state)
{
	static const char path[] =
		"tests/data/origins/bert/job-20261225-165211-812/agent.vm.812.0.gtap";
	const size_t chunk = 2;
	struct scene *s = *state;
	struct reader *before, *after;
	struct layout_streams streams;
	struct batch copy = { 0 };
	struct writer *writer;

	assert_int_equal(unlink(s->stream), 0);
	assert_int_equal(reader_open(&before, path, NULL), 0);
	assert_int_equal(reader_read(before, chunk, UINT32_MAX, s->decoder, &copy, NULL), 0);
	assert_int_equal(writer_open(&writer, s->job, &identity, NULL), 0);
	assert_int_equal(writer_put(writer, &copy, NULL), 0);
	assert_int_equal(writer_close(writer, NULL), 0);
	assert_int_equal(layout_list_streams(s->job, &streams, NULL), 0);
	assert_int_equal(reader_open(&after, streams.paths.at[0], NULL), 0);

	assert_int_equal(reader_read(before, chunk, UINT32_MAX, s->decoder, &s->batch, NULL), 0);
	assert_int_equal(reader_read(after, 0, UINT32_MAX, s->decoder, &copy, NULL), 0);
	assert_int_equal(copy.launches.n, 2199);
	assert_true(after->file_bytes < 2199 * 19 / 2);
	assert_memory_equal(copy.launches.at, s->batch.launches.at,
			    copy.launches.n * sizeof(struct launch_record));
	for (size_t i = 0; i < s->batch.shapes.n; i++) {
		assert_string_equal(copy.shapes.at[i].name, s->batch.shapes.at[i].name);
		assert_string_equal(copy.shapes.at[i].origin, s->batch.shapes.at[i].origin);
	}
	batch_free(&copy);
	layout_streams_free(&streams);
	reader_close(before);
	reader_close(after);
}

#define SCENE(test) cmocka_unit_test_setup_teardown(test, set_up, tear_down)

int main(void)
{
	const struct CMUnitTest tests[] = {
		SCENE(every_prefix_gives_its_whole_chunks),
		SCENE(any_changed_byte_is_noticed_and_costs_one_chunk),
		SCENE(repeated_chunks_count_once),
		SCENE(other_files_and_newer_formats_are_refused_with_a_reason),
		SCENE(unknown_types_and_columns_are_skipped_and_missing_ones_are_empty),
		SCENE(a_billion_rows_in_a_few_bytes_are_refused),
		SCENE(origins_are_packed_tightly_and_come_back),
		SCENE(removing_a_job_spares_other_files),
		SCENE(a_spool_says_when_its_folder_is_deleted),
		SCENE(times_on_both_sides_of_a_clock_step_are_put_right),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
