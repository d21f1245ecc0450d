/* caveats.h: judges from the fit which classes' DRAM figures the L2 cache distorts. */
#pragma once
#include "analysis/fit.h"

struct caveats {
	int read, write;   /* the channels that they apply to */
	uint8_t *of_class; /* enum caveat; the caller frees it */
};

/* Returns 0 or -ENOMEM. */
int caveats_find(struct caveats *out, const struct attribution_setup *setup,
		 const struct channels *channels, const struct model *m, const struct fit *fit);

static inline unsigned caveats_for(const struct caveats *c, uint32_t class_id, int channel)
{
	if (channel == c->write)
		return c->of_class[class_id];
	return channel == c->read ? c->of_class[class_id] & CAVEAT_IN_L2 : 0;
}
