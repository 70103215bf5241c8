-- What a configuration calls.

-- Kong's copy has a metric_data of its own, which prints.
local AS_KONG = ... == "kong.plugins.prometheus.prometheus"

local C = require("ffi").C
local attach = require("attach")
local declare = require("declare")
local Notes = require("notes")
local page = require("page")
local settings_of = require("options")

local DEFAULT_BUCKETS = {
  0.005, 0.01, 0.02, 0.03, 0.05, 0.075, 0.1, 0.2, 0.3, 0.4, 0.5, 0.75, 1, 1.5, 2, 3, 4, 5, 10,
}

local Prometheus = { LOCAL_STORAGE = true }
Prometheus.__index = Prometheus

function Prometheus.init(name, options_or_prefix)
  name = name or "prometheus_metrics"
  local settings = settings_of(name, options_or_prefix)
  local self = setmetatable({
    initialized = true, dict_name = name, dict = ngx.shared[name], prefix = settings.prefix, registry = {},
    _settings = settings, _metrics = {}, _names = {}, _notes = Notes.new(),
    _dropped = 0, -- updates, for want of a segment
  }, Prometheus)
  self._errors = self:counter(settings.error_metric_name, "Updates and registrations that workers refused.")
  attach.ensure(self)
  return self
end

function Prometheus:init_worker()
  attach.ensure(self)
end

function Prometheus:counter(name, help, label_names, exptime)
  return declare.metric(self, C.SHMETRICS_COUNTER, name, help, label_names, nil, exptime)
end

function Prometheus:gauge(name, help, label_names, exptime)
  return declare.metric(self, C.SHMETRICS_GAUGE, name, help, label_names, nil, exptime)
end

function Prometheus:histogram(name, help, label_names, buckets, exptime)
  return declare.metric(self, C.SHMETRICS_HISTOGRAM, name, help, label_names, buckets or DEFAULT_BUCKETS, exptime)
end

function Prometheus:log_error(...)
  ngx.log(ngx.ERR, ...)
  self._errors:inc()
end

function Prometheus:log_error_kv(key, value, err)
  self:log_error("cannot set '", tostring(key), "' to '", tostring(value), "': ", tostring(err))
end

function Prometheus:metric_data(write)
  local text = page.render(self) or "" -- the problem is in the log
  write = write or AS_KONG and ngx.print
  if not write then
    return page.lines(text) -- alone: callers pass all the results on to ngx.print or table.concat
  end
  write(text)
end

function Prometheus:collect()
  local text, problem = page.render(self)
  if not text then
    ngx.status = ngx.HTTP_INTERNAL_SERVER_ERROR
  end
  ngx.header.content_type = "text/plain; version=0.0.4; charset=utf-8"
  ngx.print(text or "shmetrics: " .. problem .. "\n")
end

return Prometheus
