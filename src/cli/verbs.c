#include "cli/verbs.h"

#include <strings.h>

#include "base/spelling.h"

#define VERB(name) extern const struct verb verb_##name;
#include "cli/verbs.def"
#undef VERB

const struct verb *const verbs[] = {
#define VERB(name) &verb_##name,
#include "cli/verbs.def"
#undef VERB
	NULL,
};

const struct verb *verb_find(const char *name)
{
	for (size_t i = 0; verbs[i]; i++) {
		if (strcasecmp(verbs[i]->name, name) == 0)
			return verbs[i];
	}
	return NULL;
}

const char *verb_nearest(const char *typed)
{
	struct spelling spelling = { .typed = typed };

	for (size_t i = 0; verbs[i]; i++) {
		if (!verbs[i]->hidden)
			spelling_offer(&spelling, verbs[i]->name);
	}
	return spelling.nearest;
}
