#include "recording/writer.h"

#include "base/buf.h"
#include "base/error.h"
#include "recording/encoder.h"
#include "recording/sink.h"

struct writer {
	struct sink sink;
	struct encoder *encoder;
	struct buf chunk;
};

static void release(struct writer *w)
{
	sink_close(&w->sink);
	encoder_free(w->encoder);
	buf_free(&w->chunk);
	free(w);
}

int writer_open(struct writer **out, const char *job_folder, const struct stream_record *identity,
		struct error *err)
{
	struct writer *w = calloc(1, sizeof(*w));
	int rc;

	if (!w)
		return error_no_memory(err);
	rc = sink_init(&w->sink, job_folder, identity, err);
	if (rc == 0) {
		w->encoder = encoder_new(identity);
		rc = w->encoder ? sink_create(&w->sink, err) : error_no_memory(err);
	}
	if (rc < 0) {
		release(w);
		return rc;
	}
	*out = w;
	return 0;
}

int writer_put(struct writer *w, struct batch *b, struct error *err)
{
	int rc = encoder_pack(w->encoder, b, &w->chunk, err);

	batch_clear(b);
	return rc < 0 ? rc : sink_write(&w->sink, w->chunk.at, w->chunk.n, err);
}

int writer_close(struct writer *w, struct error *err)
{
	int rc;

	if (!w)
		return 0;
	rc = sink_sync(&w->sink, err);
	release(w);
	return rc;
}
