// Package push sends an exporter's page to Prometheus remote write 1.0
// receivers, such as Prometheus, Mimir, Thanos and VictoriaMetrics.
//
// Nothing is buffered. Each target has a queue of shard numbers, and a shard's
// values are read from the segment when its turn comes. An outage therefore
// costs resolution, but no count and no memory.
//
// # One push
//
//  1. At each interval the Pusher puts every shard's number in every target's
//     queue (push.go). A number that is waiting already is not added again.
//  2. One of the target's consumers takes the number (target.go). It gets a plan:
//     a snapshot of the page's series, with the shard of each (plan.go). Shards
//     and targets that push at the same time share the plan.
//  3. A pass (pass.go) reads the values of the shard's series, first the gathered
//     ones (gathered.go) and then the segments' (segment.go). It adds each sample
//     to a request (series.go), which the internal package remotewrite encodes.
//  4. A request is posted as soon as it is full (send.go, client.go). If it fails
//     in a way that is worth a retry, the pass stops and the number goes back in
//     the queue. The retry skips the series that had arrived (resume.go). A
//     request that is refused for good is dropped, and the pass goes on.
//  5. Each series that the shard's previous push had and this one lacks gets a
//     stale marker (staleness.go). Once a minute, the first shard also sends the
//     families' types and help (metadata.go).
//  6. The consumer records how long each stage took (trace.go), and tells the
//     queue whether the shard was delivered.
package push
