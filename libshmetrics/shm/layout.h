/* The words of a segment, as in shm/layout.go. docs/format.md gives every bit. */
#ifndef SHMETRICS_LAYOUT_H
#define SHMETRICS_LAYOUT_H

#include "../base/base.h"

#if !defined(__linux__) || !(defined(__x86_64__) || defined(__aarch64__)) || __BYTE_ORDER__ != __ORDER_LITTLE_ENDIAN__
#error "shared segments need Linux on amd64 or arm64"
#endif

#define MAGIC UINT64_C(0x43495254454d4853) /* "SHMETRIC" */
enum { FORMAT_VERSION = 1, WORD_SIZE = 8, PAGE_BYTES = 4096 };

#define DEFAULT_SIZE (INT64_C(32) << 20)
#define MIN_SIZE (INT64_C(64) << 10)
#define MAX_SIZE (INT64_C(16) << 30)

/* An index into the segment's words. Zero ends a list. */
typedef uint32_t offset;

enum {
	H_MAGIC = 0,
	H_VERSION = 1,
	H_SIZE = 2,
	H_HASH_KEY = 3,
	H_TABLES = 5,
	H_BOOT = 10,
	H_PAGED = 11,
	H_ROOM = 12,
	H_SHARED = 13,
	H_KEY_COUNT = 16,
	H_DELETE_COUNT = 17,
	H_LAST_WORKER = 24,
	H_SLOTS_USED = 25,
	H_STAMP = 26,
	H_SWEEPING = 32,
	H_LAST_SWEEP = 33,
	H_RECLAIMED_CHANGES = 34,
	H_RECLAIMED_DELETES = 35,
	H_EXPIRING = 36,
	H_CURSORS = 64,
	HEADER_WORDS = 256
};

enum { SLOT_ID, SLOT_PENDING_ALLOC, SLOT_PID, SLOT_PID_NS, SLOT_WORDS };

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
enum { PHASE_DEAD, PHASE_NEW, PHASE_LIVE, PHASE_IDLE, PHASE_MASK = PHASE_IDLE };

static inline uint64_t state_phase(uint64_t state) { return state & PHASE_MASK; }
static inline uint64_t state_incarnation(uint64_t state) { return state & ~(uint64_t)PHASE_MASK; }
/* Reports whether a state belongs to the given incarnation and is not dead. */
static inline bool state_is(uint64_t state, uint64_t incarnation) { return (state ^ incarnation) - PHASE_NEW < PHASE_MASK; }

enum { BLOCK_STATE, BLOCK_SHAPE, BLOCK_LINK_OR_TAG, BLOCK_CELLS };

/* A shape is a block's second word: next<<32 | detail<<16 | cells. */
static inline uint64_t new_shape(uint16_t detail, uint16_t cells) { return (uint64_t)detail << 16 | cells; }
static inline offset shape_next(uint64_t shape) { return (offset)(shape >> 32); }
static inline uint16_t shape_detail(uint64_t shape) { return (uint16_t)(shape >> 16); }
static inline uint16_t shape_cells(uint64_t shape) { return (uint16_t)shape; }
static inline uint64_t shape_with_next(uint64_t shape, offset next) { return (uint64_t)next << 32 | (uint32_t)shape; }

#endif
