// Measures how long received TCP bytes wait for a read. It only observes.
// After a change, run `go generate` in the parent folder.

// Declared here rather than taken from kernel headers, so that the object is
// the same on whichever machine it is built.
typedef unsigned char __u8;
typedef unsigned short __u16, __be16;
typedef unsigned int __u32, __be32, __wsum;
typedef unsigned long long __u64;
typedef int __s32;
typedef long long __s64;

#include <bpf/bpf_helpers.h>

#define BPF_MAP_TYPE_ARRAY 2
#define BPF_MAP_TYPE_SK_STORAGE 24
#define BPF_F_NO_PREALLOC 1
#define BPF_F_MMAPABLE 1024
#define BPF_SK_STORAGE_GET_F_CREATE 1
#define TCP_LISTEN 10

// The kernel's types, as far as they are used. The loader finds the offsets.
#pragma clang attribute push(__attribute__((preserve_access_index)), apply_to = record)
struct ns_common { unsigned int inum; };
struct net { struct ns_common ns; };
typedef struct { struct net *net; } possible_net_t;
struct sock_common { __u16 skc_num; unsigned char skc_state; possible_net_t skc_net; };
struct sock { struct sock_common __sk_common; };
struct tcp_sock { __u32 rcv_nxt; __u32 copied_seq; };
#pragma clang attribute pop

#define BOUNDS 22

// Set by the loader.
const volatile __u32 netns;
const volatile __u32 stripes = 1;
const volatile __u64 bounds_ns[BOUNDS];

// A row is one stripe of one port's histogram: three cache lines.
struct row {
	__u64 buckets[BOUNDS + 1]; // not cumulative
	__u64 sum_ns;
};

// A stamp says that the stream from byte seq on has been readable since ns.
struct stamp {
	__u64 ns; // 0: no stamp
	__u32 seq;
};

// port_numbers counts the watched ports from 1; any other port reads 0.
struct {
	__uint(type, BPF_MAP_TYPE_ARRAY);
	__uint(max_entries, 65536);
	__type(key, __u32);
	__type(value, __u32);
} port_numbers SEC(".maps");

struct {
	__uint(type, BPF_MAP_TYPE_ARRAY);
	__uint(map_flags, BPF_F_MMAPABLE);
	__uint(max_entries, 1); // the loader makes it ports × stripes
	__type(key, __u32);
	__type(value, struct row);
} rows SEC(".maps");

// Freed with the socket, so no connection count can fill it.
struct {
	__uint(type, BPF_MAP_TYPE_SK_STORAGE);
	__uint(map_flags, BPF_F_NO_PREALLOC);
	__type(key, int);
	__type(value, struct stamp);
} stamps SEC(".maps");

static __always_inline __u32 port_number(struct sock *sk)
{
	__u32 port = sk->__sk_common.skc_num;
	__u32 *number = bpf_map_lookup_elem(&port_numbers, &port);
	if (!number || !*number || sk->__sk_common.skc_net.net->ns.inum != netns)
		return 0;
	return *number;
}

static __always_inline void observe(__u32 number, __u64 wait_ns)
{
	__u32 key = (number - 1) * stripes + bpf_get_smp_processor_id() % stripes;
	struct row *row = bpf_map_lookup_elem(&rows, &key);
	if (!row)
		return;
	__u32 i = 0;
	while (i < BOUNDS && wait_ns > bounds_ns[i])
		i++;
	__sync_fetch_and_add(&row->buckets[i], 1);
	__sync_fetch_and_add(&row->sum_ns, wait_ns);
}

// Runs for connections that are still in the accept queue too.
SEC("tp_btf/sk_data_ready")
int shmetrics_ready(__u64 *args)
{
	struct sock *sk = (struct sock *)args[0];
	if (!port_number(sk) || sk->__sk_common.skc_state == TCP_LISTEN)
		return 0;
	// A wake-up without bytes must not start the clock on an idle connection.
	struct tcp_sock *tcp = bpf_skc_to_tcp_sock(sk);
	if (!tcp || tcp->rcv_nxt == tcp->copied_seq)
		return 0;
	struct stamp *stamp = bpf_sk_storage_get(&stamps, sk, 0, BPF_SK_STORAGE_GET_F_CREATE);
	if (stamp && !stamp->ns) {
		stamp->seq = tcp->copied_seq;
		stamp->ns = bpf_ktime_get_ns();
	}
	return 0;
}

SEC("tp_btf/sock_recv_length")
int shmetrics_read(__u64 *args)
{
	struct sock *sk = (struct sock *)args[0];
	int length = (int)args[1];
	if (length <= 0)
		return 0;
	__u32 number = port_number(sk);
	if (!number)
		return 0;
	struct tcp_sock *tcp = bpf_skc_to_tcp_sock(sk);
	struct stamp *stamp = bpf_sk_storage_get(&stamps, sk, 0, 0);
	if (!tcp || !stamp)
		return 0;
	__u64 since = stamp->ns;
	__u32 consumed = tcp->copied_seq - stamp->seq;
	if (!since || !consumed) // MSG_PEEK, or bytes that came during this read
		return 0;
	stamp->ns = 0;
	// More is gone than this read and a FIN account for if splice took the
	// stamped bytes, unseen; the stamp's age may then be idle time.
	if (consumed <= (__u32)length + 1)
		observe(number, bpf_ktime_get_ns() - since);
	return 0;
}

// The kernel lends tracing helpers only to GPL-compatible programs.
char program_license[] SEC("license") = "Dual MIT/GPL";
