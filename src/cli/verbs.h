/* verbs.h: the list of verbs, and what the parser, help, manual and completion share. */
#pragma once
#include <stdio.h>

#include "cli/verb.h"

#define DEFAULT_VERB "record"

extern const struct verb *const verbs[]; /* ends with NULL */

/* Case is ignored. Returns NULL when there is no such verb. */
const struct verb *verb_find(const char *name);
const char *verb_nearest(const char *typed); /* or NULL */

/* The next verb that is not hidden, or the first after NULL; NULL at the end. */
const struct verb *verb_next_shown(const struct verb *after);

// NOLINTBEGIN(bugprone-macro-parentheses): each declares its first argument
#define verb_each_shown(shown) \
	for (const struct verb *shown = NULL; (shown = verb_next_shown(shown));)

#define verb_each_option(option, verb) \
	for (const struct option_spec *option = (verb)->options; option && option->name; option++)
// NOLINTEND(bugprone-macro-parentheses)

/* The text after a word's dashes, pasted ones included, or NULL if the word has none. */
const char *option_skip_dashes(const char *word);

/* Whether the option cannot stand without a value. */
bool option_needs_value(const struct option_spec *option);
const char *const *option_choices(const struct option_spec *option); /* or NULL */

struct buf;

/* Appends the option's value as help shows it: "DIR", "node|graph", "[on|off]" or nothing. */
void option_describe_value(const struct option_spec *option, struct buf *out);

/* Appends what the option does. It has `help`, or is `ignored`. */
void option_describe(const struct option_spec *option, struct buf *out);

extern const char overview_text[];
extern const char *const overview_examples[]; /* in the form of a verb's */

/* Breaks lines between words. The cursor is at `indent` already; a newline in `text` is kept. */
void help_print_wrapped(FILE *to, const char *text, int indent);

/* Each returns the exit status. */
int help_print_overview(FILE *to);
int help_print_verb(const struct verb *verb);
