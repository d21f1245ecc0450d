/* encoder.h: turns a stream's batches into chunks. */
#pragma once
#include "recording/batch.h"

struct buf;
struct encoder;
struct error;

/* Copies `identity`. NULL when out of memory. */
struct encoder *encoder_new(const struct stream_record *identity);
void encoder_free(struct encoder *e); /* accepts NULL */

/*
 * Replaces `out` with the stream's next chunk, header included. Sets the batch's stream record.
 * -EINVAL or -EFBIG if a reader would refuse it; a failure uses no sequence number.
 */
int encoder_pack(struct encoder *e, struct batch *b, struct buf *out, struct error *err);
