/**
 * Makes prom-client and `@prometheus-io/client` count into a segment that all workers share.
 * Call it before the first metric is made. Threads and processes that are started later follow.
 *
 * @param segment The file, such as `/dev/shm/shop`. The default is `SHMETRICS_SEGMENT`.
 * @throws {InstallError} If the metrics cannot be shared.
 */
export function install(segment?: string): void;

/** Metrics cannot be shared. Going on would give a page of one worker's values. */
export class InstallError extends Error {}
