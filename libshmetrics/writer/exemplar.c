#include "writer.h"

/* Replaces the exemplar of a series that has just taken the value. */
enum reason set_exemplar(struct series *s, double value, struct exemplar_labels labels)
{
	struct family *f = s->family;
	struct buffer packed = {0};
	struct spec spec = {0};
	uint64_t tag;
	if (!pack_exemplar(&packed, bucket_of(f->buckets, value), value, labels, &tag, &spec.cells)) {
		buffer_free(&packed);
		return refuse(f, BAD_EXEMPLAR);
	}
	spec.init = (const void *)packed.data;
	spec.init_len = packed.len / WORD_SIZE;
	struct extension e;
	bool created;
	/* With no room, the value is counted and the exemplar is not worth a refusal. */
	bool exists = !extend(s, KIND_EXEMPLAR, tag, spec, OPTIONAL, &e, &created) && !created;
	for (size_t i = 0; exists && i < spec.init_len; i++) {
		/* A death here leaves a mixture, which readers leave out until the next exemplar. */
		FAILPOINT("exemplar/before-cell");
		finish_in_extension(segment_of(f), s->record, e, i, spec.init[i]);
	}
	buffer_free(&packed);
	return ACCEPTED;
}
