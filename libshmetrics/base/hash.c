/* SipHash-1-3, as in shm/hash.go. */

#include "base.h"

struct sip { uint64_t v0, v1, v2, v3; };

static inline uint64_t rotate_left(uint64_t word, int bits) { return word << bits | word >> (64 - bits); }

static inline void sip_round(struct sip *s)
{
	s->v0 += s->v1;
	s->v2 += s->v3;
	s->v1 = rotate_left(s->v1, 13) ^ s->v0;
	s->v3 = rotate_left(s->v3, 16) ^ s->v2;
	s->v0 = rotate_left(s->v0, 32) + s->v3;
	s->v2 += s->v1;
	s->v1 = rotate_left(s->v1, 17) ^ s->v2;
	s->v2 = rotate_left(s->v2, 32);
	s->v3 = rotate_left(s->v3, 21) ^ s->v0;
}

static inline void absorb(struct sip *s, uint64_t word)
{
	s->v3 ^= word;
	sip_round(s);
	s->v0 ^= word;
}

uint64_t hash_sum(struct hash_key key, text bytes)
{
	struct sip s = {
		key.k0 ^ 0x736f6d6570736575, key.k1 ^ 0x646f72616e646f6d,
		key.k0 ^ 0x6c7967656e657261, key.k1 ^ 0x7465646279746573,
	};
	uint64_t last = (uint64_t)bytes.len << 56;
	for (; bytes.len >= sizeof last; bytes = text_after(bytes, sizeof last))
		absorb(&s, first_word(bytes));
	absorb(&s, last | first_word(bytes));
	s.v2 ^= 0xff;
	for (int i = 0; i < 3; i++)
		sip_round(&s);
	return s.v0 ^ s.v1 ^ s.v2 ^ s.v3;
}
