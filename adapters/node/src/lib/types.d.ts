// What this package uses of both clients, including parts that their own declarations leave out.

export type Type = 'counter' | 'gauge' | 'histogram' | 'summary';
export type Labels = Record<string, unknown>;

export interface Exemplar {
  labelSet: Labels;
  value: number;
  timestamp: number;
}

export interface Sample {
  labels: Labels;
  value: number;
  metricName?: string;
  exemplar?: Exemplar | null;
}

export interface MetricData {
  name: string;
  help: string;
  type: string;
  values: Sample[];
  aggregator: string;
}

/** Whatever a registry holds: a metric, or an application's own object. */
export interface Collector {
  name: string;
  type?: string;
  get(): MetricData | Promise<MetricData>;
}

export interface Metric extends Collector {
  help: string;
  labelNames: string[];
  aggregator: string;
  enableExemplars: boolean;
  collect?: () => unknown;
  buckets?: number[];
  percentiles?: number[];
  maxAgeSeconds?: number;
  ageBuckets?: number;
  pruneAgedBuckets?: boolean;
  /** The values in prom-client. */
  hashMap?: object;
  /** The values in its successor. */
  store?: object;
  inc?: Method;
  observe: Method;
  set: Method;
  startTimer: Method;
}

export type Method = (this: Metric, ...args: unknown[]) => unknown;
export type Methods = Record<string, Method>;

export interface Registry {
  _defaultLabels: Labels;
  contentType: string;
  getMetricsAsArray(aggregator?: string): Collector[];
  getMetricsAsJSON(aggregator?: string): Promise<MetricData[]>;
  getSingleMetric(name: string): Collector | undefined;
  metrics(): Promise<string>;
  registerMetric(metric: Collector): void;
  removeSingleMetric(name: string): void;
  setDefaultLabels(labels: Labels): void;
  clear(): void;
}

export interface Aggregator {
  prototype: Registry & Record<'clusterMetrics' | 'workerMetrics', (this: Registry) => Promise<string>>;
  setRegistries(registries: Registry | Registry[]): void;
}

export type Push = (this: object, ...args: unknown[]) => unknown;

export interface Client {
  register: Registry;
  Registry: { new (contentType?: string): Registry; prototype: Registry; merge(registries: Registry[]): Registry };
  AggregatorRegistry: Aggregator;
  WorkerRegistry?: Aggregator;
  Counter: { prototype: Methods };
  Gauge: { prototype: Methods };
  Histogram: { prototype: Methods };
  Summary: { prototype: Methods };
  Pushgateway: { prototype: { push: Push; pushAdd: Push } };
}
