-- Calls the module as Kong's plugin does. Debian's nginx has no Lua in its stream
-- subsystem, so a second copy of the module is made to believe that it is there.

local MODULE = "kong.plugins.prometheus.prometheus"

-- Kong reads each dictionary's capacity once, before it loads any plugin.
local dictionary = ngx.shared.prometheus_metrics
local capacity = dictionary:capacity()

local function declare(subsystem, bandwidth_labels)
  package.loaded[MODULE] = nil
  local prometheus = require(MODULE).init("prometheus_metrics", "kong_")
  local is_local = prometheus.LOCAL_STORAGE
  local plugin = {
    prometheus = prometheus,
    node_info = prometheus:gauge("node_info", "Node", { "subsystem" }, is_local),
    scrapes_left = prometheus:gauge("scrapes_left", "Falls at each scrape", nil, is_local),
    worker_memory = prometheus:gauge("worker_bytes", "Memory", { "pid" }, is_local),
    bandwidth = prometheus:counter("bandwidth_bytes", "Bandwidth", bandwidth_labels),
  }
  plugin.node_info:set(1, { subsystem })
  return plugin
end

local function declare_in_stream()
  local shared = ngx.shared
  ngx.shared = setmetatable({}, { __index = function(_, name) return shared["stream_" .. name] end })
  ngx.config.subsystem = "stream"
  local plugin = declare("stream", { "route" })
  ngx.config.subsystem = "http"
  ngx.shared = shared
  return plugin
end

local kong = {
  http = declare("http", { "route", "consumer" }),
  stream = declare_in_stream(),
}

function kong.used_memory()
  return capacity - dictionary:free_space()
end

kong.used_in_master = kong.used_memory()

function kong.init_worker()
  kong.http.prometheus:init_worker()
  kong.stream.prometheus:init_worker()
  ngx.shared.kong:set(ngx.worker.id(), ngx.worker.pid())
end

function kong.print_http_page()
  kong.http.scrapes_left:set(ngx.shared.kong:incr("scrapes_left", -1, 1000))
  for id = 0, ngx.worker.count() - 1 do
    kong.http.worker_memory:set(1, { ngx.shared.kong:get(id) })
  end
  kong.http.prometheus:metric_data(nil, false)
end

function kong.print_stream_page()
  local pieces = {}
  kong.stream.prometheus:metric_data(function(piece) table.insert(pieces, piece) end, false)
  ngx.print(pieces)
end

return kong
