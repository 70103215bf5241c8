-- What a configuration calls.

local C = require("ffi").C
local apisix = require("apisix")
local attach = require("attach")
local declare = require("declare")
local dict = require("dict")
local host = require("host")
local log = require("log")
local Deferred = require("deferred")
local page = require("page")
local segment = require("segment")
local settings_of = require("options")
local timer = require("timer")

local DEFAULT_BUCKETS = {
  0.005, 0.01, 0.02, 0.03, 0.05, 0.075, 0.1, 0.2, 0.3, 0.4, 0.5, 0.75, 1, 1.5, 2, 3, 4, 5, 10,
}

---@class Prometheus
---@field prefix string
---@field dict table
---@field registry table<string, Metric> by name
---@field _settings Settings
---@field _registry ffi.cdata*? nil until this process has attached
---@field _metrics Metric[]
---@field _names table<string, string> each name on the page, with its metric's
---@field _deferred Deferred
---@field _errors Metric
---@field _cache_bytes number? the longest page that APISIX can cache; nil in another host
---@field _dropped integer updates that were dropped for want of a segment
local Prometheus = { LOCAL_STORAGE = true, _start_timer = timer.add }
Prometheus.__index = Prometheus

---@alias Options {exptime: number?, max_series: integer?, mode: string?}

---@param name string?
---@param options_or_prefix table|string|nil
---@return Prometheus
function Prometheus.init(name, options_or_prefix)
  name = name or "prometheus_metrics"
  local shared = ngx.shared[name]
  local settings = settings_of(name, options_or_prefix, dict.declared_size(shared))
  local self = setmetatable({
    initialized = true,
    dict_name = name,
    prefix = settings.prefix,
    registry = {},
    _settings = settings,
    _has_dict = shared ~= nil,
    _metrics = {},
    _names = {},
    _deferred = Deferred.new(),
    _dropped = 0,
  }, Prometheus)
  self.dict = dict.adopt(self, shared)
  apisix.adopt_cache(self)
  self._errors = self:counter(settings.error_metric_name, segment.ERROR_HELP)
  attach.ensure(self)
  return self
end

function Prometheus:init_worker()
  attach.ensure(self)
end

---@param name string
---@param help string?
---@param label_names string[]?
---@param options Options|number|nil a number is exptime
---@return Metric?, string?
function Prometheus:counter(name, help, label_names, options)
  return declare(self, {
    typ = C.SHMETRICS_COUNTER, name = name, help = help, label_names = label_names, options = options,
  })
end

---@param name string
---@param help string?
---@param label_names string[]?
---@param options Options|number|true|nil a number is exptime, and true is LOCAL_STORAGE
---@return Metric?, string?
function Prometheus:gauge(name, help, label_names, options)
  return declare(self, {
    typ = C.SHMETRICS_GAUGE, name = name, help = help, label_names = label_names, options = options,
  })
end

---@param name string
---@param help string?
---@param label_names string[]?
---@param buckets number[]?
---@param options Options|number|nil a number is exptime
---@return Metric?, string?
function Prometheus:histogram(name, help, label_names, buckets, options)
  return declare(self, {
    typ = C.SHMETRICS_HISTOGRAM, name = name, help = help, label_names = label_names, options = options,
    buckets = buckets or DEFAULT_BUCKETS,
  })
end

---@param name string
---@param help string?
---@param label_names string[]?
---@param quantiles number[]? ranks from 0 to 1
---@param options Options|{max_age: number?, age_buckets: integer?}|number|nil a number is exptime
---@return Metric?, string?
function Prometheus:summary(name, help, label_names, quantiles, options)
  return declare(self, {
    typ = C.SHMETRICS_SUMMARY, name = name, help = help, label_names = label_names, options = options,
    quantiles = quantiles,
  })
end

function Prometheus:log_error(...)
  ngx.log(ngx.ERR, ...)
  self._errors:inc()
end

function Prometheus:log_error_kv(key, value, err)
  self:log_error("cannot set ", log.quote(key), " to ", log.quote(value), ": ", tostring(err))
end

---Returns the page's lines, or passes its text to write. Kong's copy prints unless it is given a write.
---@param write fun(text: string)?
---@return string[]?
function Prometheus:metric_data(write)
  write = write or host.is_kong and ngx.print
  if not write then
    return apisix.page_lines(self) -- alone: callers pass all the results on to ngx.print or table.concat
  elseif write == ngx.print then
    page.print(self)
  else
    page.write(self, write)
  end
end

function Prometheus:collect()
  ngx.header.content_type = "text/plain; version=0.0.4; charset=utf-8"
  page.print(self)
end

return Prometheus
