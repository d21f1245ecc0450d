/* writer.h: appends chunks to a new stream file, in the caller's thread. See spool.h too. */
#pragma once
#include "recording/batch.h"

struct error;
struct writer;

/* Creates a stream in the job's folder, under a name that no other has. Copies `identity`. */
int writer_open(struct writer **out, const char *job_folder, const struct stream_record *identity,
		struct error *err);

/* Writes the batch as one chunk and clears it. -EINVAL if a reader would refuse its rows. */
int writer_put(struct writer *w, struct batch *b, struct error *err);

/* Syncs and frees. Accepts NULL. Put an end_record first if the stream is whole. */
int writer_close(struct writer *w, struct error *err);
