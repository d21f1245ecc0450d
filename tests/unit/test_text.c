/* Names and other untrusted text on their way to people. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

#include <cmocka.h>

#include "base/buf.h"
#include "output/common/escape.h"
#include "output/text/layout.h"
#include "report/kernel_names.h"

struct example {
	const char *in, *out;
};

static void check(void (*convert)(struct buf *, const char *), const struct example *examples,
		  size_t count)
{
	struct buf out = { 0 };

	for (size_t i = 0; i < count; i++) {
		buf_clear(&out);
		convert(&out, examples[i].in);
		assert_string_equal(buf_text(&out), examples[i].out);
	}
	buf_free(&out);
}

static void a_size_is_not_wrapped_apart_from_its_unit(void **state)
{
	struct buf text = { 0 }, out = { 0 };

	(void)state;
	buf_printf(&text, "%0*d of 150 GB", TERM_COLUMNS - (int)strlen(" of 150"), 0);
	term_wrap(&out, "", buf_text(&text));
	assert_non_null(strstr(buf_text(&out), " of\n150 GB\n"));
	buf_free(&text);
	buf_free(&out);
}

static void short_names_keep_what_tells_kernels_apart(void **state)
{
	static const struct example examples[] = {
		{ "plain_c_name", "plain_c_name" },
		{ "memcpy HtoD", "memcpy HtoD" },
		{ "_Z4copyPKfPfi", "copy" },
		{ "_Z5scaleIfLi4EEvPT_", "scale<float, 4>" },
		{ "_ZN2ns12_GLOBAL__N_16hiddenEv", "hidden" },
		{ "_ZN2at6native29vectorized_elementwise_kernelILi4ENS0_"
		  "11FillFunctorIfEESt5arrayIPcLm1EEEEviT0_T1_",
		  "vectorized_elementwise_kernel<FillFunctor>" },
		{ "_ZN7cutlass7Kernel2I42cutlass_80_tensorop_s16816gemm_bf16_64x128EEvNT_6ParamsE",
		  "cutlass_80_tensorop_s16816gemm_bf16_64x128" },
		{ "void ns::mul<int=32>(float*, int)", "mul<int=32>" },
		{ "void at::elementwise_kernel<4, "
		  "at::clamp(at::Iterator&)::{lambda(float)#1}>(int)",
		  "elementwise_kernel<clamp>" },
		{ "void f<closed, long list><open(int)", "f<closed, long list>" },
		{ "_Z", "_Z" },
		{ "_Z999short", "_Z999short" },
		{ "", "" },
	};

	(void)state;
	check(kernel_name_short, examples, ARRAY_SIZE(examples));
}

static void whole_names_have_their_parameters(void **state)
{
	static const struct example examples[] = {
		{ "_Z4copyPKfPfi", "copy(float const*, float*, int)" },
		{ "_Znot a name", "_Znot a name" },
	};

	(void)state;
	check(kernel_name_demangle, examples, ARRAY_SIZE(examples));
}

static void huge_and_deep_names_stay_short(void **state)
{
	static const int depths[] = { 300, 2000, 130000 };
	struct buf name = { 0 }, out = { 0 };

	(void)state;
	for (size_t i = 0; i < ARRAY_SIZE(depths); i++) {
		buf_clear(&name);
		buf_clear(&out);
		buf_add_text(&name, "_ZN2ns6kernelI");
		for (int level = 0; level < depths[i]; level++)
			buf_add_text(&name, "1aI");
		buf_add_char(&name, 'i');
		for (int level = 0; level < depths[i]; level++)
			buf_add_char(&name, 'E');
		buf_add_text(&name, "EEvv");
		kernel_name_short(&out, buf_text(&name));
		assert_string_equal(buf_text(&out), "kernel");
	}
	buf_free(&name);
	buf_free(&out);
}

/* Each argument repeats the one before it twice, so the whole name has 2^35 of them. */
static void a_name_that_explodes_is_left_mangled(void **state)
{
	struct buf name = { 0 }, out = { 0 };

	(void)state;
	buf_add_text(&name, "_Z1f1pIiiE");
	for (const char *last = "0123456789ABCDEFGHIJKLMNOPQRSTUVWXY"; *last; last++)
		buf_printf(&name, "S_IS%c_S%c_E", *last, *last);
	kernel_name_demangle(&out, buf_text(&name));
	assert_string_equal(buf_text(&out), buf_text(&name));
	buf_free(&name);
	buf_free(&out);
}

static void a_terminal_gets_no_controls(void **state)
{
	static const struct example examples[] = {
		{ "a\x1b[2Jb", "a\\x1b[2Jb" },
		{ "two\r\nlines\t", "two\\x0d\\nlines\\t" },
		{ "c1 \xc2\x9b", "c1 \\u009b" },
		{ "turned \xe2\x80\xae\xe2\x80\xac", "turned \\u202e\\u202c" },
		{ "cut \xe2\x80", "cut \\xe2\\x80" },
		{ "overlong \xc0\x9b", "overlong \\xc0\\x9b" },
		{ "gr\xc3\xbcn", "gr\xc3\xbcn" },
	};

	(void)state;
	check(escape_terminal, examples, ARRAY_SIZE(examples));
}

static void bytes_that_are_not_utf8_are_replaced(void **state)
{
	static const struct example examples[] = {
		{ "a\xffz", "a\xef\xbf\xbdz" },
		{ "\xed\xa0\x80", "\xef\xbf\xbd\xef\xbf\xbd\xef\xbf\xbd" },
		{ "\xf0\x9f\x9a\x80\n", "\xf0\x9f\x9a\x80\n" },
	};

	(void)state;
	check(escape_utf8, examples, ARRAY_SIZE(examples));
}

static void a_spreadsheet_gets_no_formula(void **state)
{
	static const struct example examples[] = {
		{ "plain", "plain" },	      { "", "" },
		{ "=1+1", "\"'=1+1\"" },      { "''@x", "\"'''@x\"" },
		{ "'quoted", "\"'quoted\"" }, { "a,\"b\"", "\"a,\"\"b\"\"\"" },
		{ "x;=1", "\"x;=1\"" },	      { "padded ", "\"padded \"" },
	};

	(void)state;
	check(escape_csv, examples, ARRAY_SIZE(examples));
}

static void cells_have_exactly_their_width(void **state)
{
	static const char *const texts[] = {
		"",
		"short",
		"a_long_name_with_an<Argument>",
		"\x01\x02\x03\x04\x05\x06",
		"\xe6\xa0\xb8\xe6\xa0\xb8\xe6\xa0\xb8\xe6\xa0\xb8\xe6\xa0\xb8\xe6\xa0\xb8",
	};
	struct buf out = { 0 };

	(void)state;
	for (size_t i = 0; i < ARRAY_SIZE(texts); i++) {
		for (size_t columns = 0; columns < 40; columns++) {
			buf_clear(&out);
			escape_cell(&out, texts[i], columns);
			assert_int_equal(escape_width(buf_text(&out)), columns);
		}
	}
	buf_clear(&out);
	escape_cell(&out, texts[2], 20);
	assert_string_equal(buf_text(&out), "a_long_...<Argument>");
	buf_free(&out);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_size_is_not_wrapped_apart_from_its_unit),
		cmocka_unit_test(short_names_keep_what_tells_kernels_apart),
		cmocka_unit_test(whole_names_have_their_parameters),
		cmocka_unit_test(huge_and_deep_names_stay_short),
		cmocka_unit_test(a_name_that_explodes_is_left_mangled),
		cmocka_unit_test(a_terminal_gets_no_controls),
		cmocka_unit_test(bytes_that_are_not_utf8_are_replaced),
		cmocka_unit_test(a_spreadsheet_gets_no_formula),
		cmocka_unit_test(cells_have_exactly_their_width),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
