/* The words of a segment, as in shm/layout.go. docs/format.md gives every bit. */
#ifndef SHMETRICS_LAYOUT_H
#define SHMETRICS_LAYOUT_H

#include "../base/base.h"

#if !defined(__linux__) || !(defined(__x86_64__) || defined(__aarch64__)) || __BYTE_ORDER__ != __ORDER_LITTLE_ENDIAN__
#error "shared segments need Linux on amd64 or arm64"
#endif

/* An index into the segment's words. Zero ends a list. */
typedef uint32_t offset;

struct span { offset first, length; };

static inline uint64_t span_pack(struct span s) { return (uint64_t)s.first << 32 | s.length; }
static inline offset span_end(struct span s) { return s.first + s.length; }

static inline bool span_holds(struct span s, struct span in)
{
	return in.first >= s.first && (uint64_t)in.first + in.length <= span_end(s);
}

struct layout { struct span slots, ring, buckets, bitmap, heap; };

static inline uint32_t catalog_buckets(const struct layout *l) { return MAX(l->buckets.length / 256, 64); }

/* A link is the head of a list. Its version rises before any member is freed. */
static inline offset link_head(uint64_t link) { return (offset)link; }
static inline uint64_t link_with_head(uint64_t link, offset head) { return link >> 32 << 32 | head; }
static inline uint64_t link_with_next_version(uint64_t link) { return link + (UINT64_C(1) << 32); }
static inline bool link_same_version(uint64_t a, uint64_t b) { return a >> 32 == b >> 32; }

/* A state is a block's incarnation and its phase. Freed memory is zero, and so reads as dead. */
static inline uint64_t state_phase(uint64_t state) { return state & PHASE_MASK; }
static inline uint64_t state_incarnation(uint64_t state) { return state & ~(uint64_t)PHASE_MASK; }
/* Reports whether a state belongs to the given incarnation and is not dead. */
static inline bool state_is(uint64_t state, uint64_t incarnation) { return (state ^ incarnation) - PHASE_NEW < PHASE_MASK; }

/* A shape is a block's second word: next<<32 | detail<<16 | cells. */
static inline uint64_t new_shape(uint16_t detail, uint16_t cells) { return (uint64_t)detail << 16 | cells; }
static inline offset shape_next(uint64_t shape) { return (offset)(shape >> 32); }
static inline uint16_t shape_detail(uint64_t shape) { return (uint16_t)(shape >> 16); }
static inline uint16_t shape_cells(uint64_t shape) { return (uint16_t)shape; }
static inline uint64_t shape_with_next(uint64_t shape, offset next) { return (uint64_t)next << 32 | (uint32_t)shape; }

#endif
