-- A metric's methods, and what they do when the cache has no series for them.

local ffi = require("ffi")
local Cache = require("cache")
local compile = require("method")
local host = require("host")
local keys_of = require("labels")
local library = require("library")
local list = require("list")
local local_storage = require("local_storage")
local log = require("log")
local perform = require("attach").perform
local refresh = require("refresh")
local series = require("series")
local waiting = require("waiting")

local C = ffi.C

-- Logs a refusal, which the library has counted. For any other failure it returns nil and the problem.
local function report(metric, status, value, labels)
  if status == C.SHMETRICS_OK then
    return
  end
  local reason = library.calls.shmetrics_refusal_name(status)
  if reason == nil then
    log.library_lines(metric.parent._registry)
    return nil, "the segment cannot be used; the error log says why"
  end
  log.refusal(metric, ffi.string(reason), value, labels)
end

local function refuse(metric, reason, value, labels)
  return report(metric, library.calls.shmetrics_refuse(metric._handle, reason), value, labels)
end

local function write(metric, method, value, keys)
  if metric._is_refreshing or metric._options.is_local then
    local id = series.id(metric, keys)
    if refresh.keep(metric, id) and not method.is_set then
      series.delete(metric, keys) -- a step after a reset starts from zero
    end
    if metric._options.is_local then
      local_storage.claim(metric, id, method.is_set and value or false)
    end
  end
  local status = series.update(metric, method.update, value, keys)
  return report(metric, status, value, metric.label_count > 0 and keys or nil)
end

-- A bad value must not create its series, so this cannot be left to the library.
local function is_acceptable(typ, value)
  if typ == C.SHMETRICS_GAUGE then
    return true
  end
  return value >= (typ == C.SHMETRICS_COUNTER and 0 or -math.huge) -- false for NaN
end

local function do_nothing() end

local function slow_path(metric, method, given, labels)
  local keys = keys_of(labels, metric.label_count)
  local value = tonumber(given or method.default)
  local is_list = false
  if not value then
    value, is_list = list.sum(given)
  end
  if not keys then
    return perform(refuse, metric, C.SHMETRICS_WRONG_LABELS, given, labels)
  elseif is_list and not value then
    return
  elseif not value or not is_acceptable(metric.typ, value) then
    return perform(refuse, metric, C.SHMETRICS_BAD_VALUE, given, labels)
  elseif method.is_set and metric._options.ends_with_worker and host.in_master() then
    return metric.parent._deferred:add_for_every_worker(function() perform(write, metric, method, value, keys) end)
  elseif metric._handle or metric.typ ~= C.SHMETRICS_GAUGE or host.in_master() then
    return perform(write, metric, method, value, keys)
  end
  waiting.keep(metric, method, value, keys)
  return perform(do_nothing, metric) -- registering makes the update
end

-- So that LuaJIT records a method on a hit. In a trace of a miss, every later hit would be a detour.
jit.off(slow_path)

---@class Metric
---@field typ integer
---@field name string without the prefix
---@field help string
---@field label_names string[]
---@field label_count integer
---@field buckets number[]
---@field quantiles number[]
---@field parent Prometheus
---@field _options MetricOptions
---@field _handle ffi.cdata*? nil until it is registered
---@field _refreshes table<thread|false, Refresh> by handler
local Metric = {}
Metric.__index = Metric

local function add_methods(metric)
  local function add(name, method)
    metric[name] = compile(metric, method, slow_path, report)
  end
  if metric.typ == C.SHMETRICS_COUNTER then
    add("inc", { call = "shmetrics_counter_add", default = 1 })
  elseif metric.typ == C.SHMETRICS_GAUGE then
    add("inc", { call = "shmetrics_gauge_add", default = 1 })
    add("set", { call = "shmetrics_gauge_set", is_set = true })
  else
    add("observe", { call = "shmetrics_observe" })
  end
end

---@param prometheus Prometheus
---@param metric table a valid definition: typ, name, help, label_names, buckets, quantiles and _options
---@return Metric
function Metric.new(prometheus, metric)
  metric.parent = prometheus
  metric.label_count = #metric.label_names
  metric._full_name = prometheus.prefix .. metric.name
  local settings = prometheus._settings
  metric._cache = Cache.new(math.max(metric.label_count, 1), settings.lookup_max_size, settings.lookup_bytes)
  metric._refusals = {}
  metric._refreshes = {}
  metric._is_refreshing = false
  -- What the library is pointed at: a pointer in a struct keeps nothing alive.
  metric._strings = {}
  metric._texts = ffi.new("shmetrics_text[?]", metric.label_count)
  metric._bounds = ffi.new("double[?]", #metric.buckets, metric.buckets)
  metric._ranks = ffi.new("double[?]", #metric.quantiles, metric.quantiles)
  add_methods(metric)
  return setmetatable(metric, Metric)
end

local function delete(metric, keys)
  return report(metric, series.delete(metric, keys), nil, keys)
end

---@param labels any[]?
function Metric:del(labels)
  local keys = keys_of(labels, self.label_count)
  if not keys then
    return perform(refuse, self, C.SHMETRICS_WRONG_LABELS, nil, labels)
  end
  return perform(delete, self, keys)
end

local function reset_at_once(metric)
  return report(metric, library.calls.shmetrics_reset(metric._handle))
end

function Metric:reset()
  local can_wait = self._options.is_refreshed and not host.in_master()
  return perform(can_wait and refresh.begin or reset_at_once, self)
end

return Metric
