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

const struct verb *verb_next_shown(const struct verb *after)
{
	size_t i = 0;

	while (after && verbs[i++] != after)
		continue;
	while (verbs[i] && verbs[i]->hidden)
		i++;
	return verbs[i];
}

const char *verb_nearest(const char *typed)
{
	struct spelling spelling = { .typed = typed };

	verb_each_shown (verb)
		spelling_offer(&spelling, verb->name);
	return spelling.nearest;
}
