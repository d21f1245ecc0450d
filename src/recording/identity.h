/* identity.h: who is writing a stream, and on which clock. */
#pragma once
#include <stdbool.h>

#include "recording/batch.h"

/* `record` points into the struct itself, so do not copy it. */
struct identity {
	struct stream_record record;
	char job[256], host[256], boot_id[40], program[32];

	/* The clock's last step, as identity_watch_clock saw it. */
	int64_t offset_ns, previous_offset_ns;
	int64_t step_ns, checked_ns;
};

/* Describes this process, starting now, without a rank. The job is the folder's last name. */
void identity_init(struct identity *id, enum stream_role role, const char *job_folder);

int64_t identity_now_ns(const struct identity *id); /* on the stream's clock */

/* Call before converting fresh times. After a step it adds an anchor and a GAP_CLOCK to `b`. */
bool identity_watch_clock(struct identity *id, struct batch *b);

/* What to add to the times of a CUPTI record that ended at realtime_ns, to get the stream's. */
int64_t identity_correction_ns(const struct identity *id, int64_t realtime_ns);
