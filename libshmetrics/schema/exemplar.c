#include <stdlib.h>

#include "schema.h"

struct label { text name, value; };

static int compare_names(const void *first, const void *second)
{
	text a = ((const struct label *)first)->name;
	text b = ((const struct label *)second)->name;
	int order = memcmp(a.data, b.data, MIN(a.len, b.len));
	return order != 0 ? order : (a.len > b.len) - (a.len < b.len);
}

/* Appends names and values by turns, in the order of the names. */
static bool append_labels(struct buffer *b, struct exemplar_labels labels)
{
	struct label sorted[MAX_EXEMPLAR_RUNES];
	if (labels.count > LENGTH(sorted))
		return false;
	for (size_t i = 0; i < labels.count; i++) {
		if (!valid_label_name(labels.names[i]) || has_prefix(labels.names[i], text_of("__")))
			return false;
		sorted[i] = (struct label){labels.names[i], labels.values[i]};
	}
	qsort(sorted, labels.count, sizeof sorted[0], compare_names);
	for (size_t i = 0; i < labels.count; i++) {
		if (i > 0 && text_equal(sorted[i - 1].name, sorted[i].name))
			return false;
		append_value(b, sorted[i].name);
		append_value(b, sorted[i].value);
	}
	return !b->failed;
}

static size_t runes_in(text list)
{
	size_t runes = 0;
	for (size_t i = 0; i < list.len; i++) {
		unsigned char c = (unsigned char)list.data[i];
		runes += c != TERMINATOR && (c & 0xc0) != 0x80;
	}
	return runes;
}

bool pack_exemplar(struct buffer *cells, size_t bucket, double value, struct exemplar_labels labels, uint64_t *tag, size_t *size)
{
	const uint64_t head[] = {float_bits(value), (uint64_t)unix_micros()};
	struct buffer bytes = {0};
	buffer_append(&bytes, head, sizeof head);
	bool fit = append_labels(&bytes, labels) && runes_in(text_after(buffer_text(&bytes), EXEMPLAR_HEAD)) <= MAX_EXEMPLAR_RUNES;
	if (fit)
		pack_bytes(cells, buffer_text(&bytes));
	buffer_free(&bytes);
	bool large = cells->len / WORD_SIZE > SMALL_EXEMPLAR;
	*tag = bucket << 1 | large;
	*size = large ? LARGE_EXEMPLAR : SMALL_EXEMPLAR;
	return fit && !cells->failed;
}
