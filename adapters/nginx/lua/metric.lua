-- A metric's methods, and what they do when the cache has no series for them.

local ffi = require("ffi")
local Cache = require("cache")
local compile = require("method")
local keys_of = require("labels")
local library = require("library")
local perform = require("attach").perform

local C = ffi.C
local new_series = ffi.typeof("shmetrics_series")

local function texts_of(metric, keys)
  local strings = metric._strings
  for i = 1, metric.label_count do
    strings[i] = tostring(keys[i])
  end
  return library.fill_texts(metric._texts, strings, metric.label_count)
end

local function release(series)
  library.calls.shmetrics_release(series)
end

local function refuse(metric, reason)
  return library.calls.shmetrics_refuse(metric._handle, reason)
end

local function delete(metric, keys)
  return library.calls.shmetrics_delete(metric._handle, texts_of(metric, keys), metric.label_count)
end

local function reset(metric)
  return library.calls.shmetrics_reset(metric._handle)
end

local function bind_and_update(metric, update, value, keys)
  local series = metric._cache:get(keys)
  if series then
    return update(series, value)
  end
  series = new_series()
  local status = library.calls.shmetrics_bind(metric._handle, texts_of(metric, keys), metric.label_count, series)
  if status == C.SHMETRICS_FORKED then
    return status
  end
  update(series, value)
  -- A flood that the segment has no room for must not push out the rest.
  if status == C.SHMETRICS_UNBOUND or not metric._cache:put(keys, series) then
    release(series)
  end
  return C.SHMETRICS_OK
end

-- A bad value must not create its series, so this cannot be left to the library.
local function acceptable(typ, value)
  return value and (typ == C.SHMETRICS_GAUGE or value >= (typ == C.SHMETRICS_COUNTER and 0 or -math.huge))
end

local function update_uncached(metric, update, value, labels)
  local keys = keys_of(labels, metric.label_count)
  if not keys then
    return perform(refuse, metric, C.SHMETRICS_WRONG_LABELS)
  elseif not acceptable(metric.typ, value) then
    return perform(refuse, metric, C.SHMETRICS_BAD_VALUE)
  end
  return perform(bind_and_update, metric, update, value, keys)
end

-- So that LuaJIT records a method on a hit. In a trace of a miss, every later hit would be a detour.
jit.off(update_uncached)

local Metric = {}
Metric.__index = Metric

-- Completes a valid definition: typ, name, help, label_names and buckets.
function Metric.new(prometheus, metric, ttl)
  local count = #metric.label_names
  metric.parent, metric.label_count = prometheus, count
  metric._full_name, metric._ttl = prometheus.prefix .. metric.name, ttl
  metric._cache = Cache.new(math.max(count, 1), prometheus._settings.lookup_max_size, release)
  -- What the library is pointed at: a pointer in a struct keeps nothing alive.
  metric._strings, metric._texts = {}, ffi.new("shmetrics_text[?]", count)
  metric._bounds = ffi.new("double[?]", #metric.buckets, metric.buckets)
  if metric.typ == C.SHMETRICS_COUNTER then
    metric.inc = compile(metric, "shmetrics_counter_add", 1, update_uncached)
  elseif metric.typ == C.SHMETRICS_GAUGE then
    metric.inc = compile(metric, "shmetrics_gauge_add", 1, update_uncached)
    metric.set = compile(metric, "shmetrics_gauge_set", nil, update_uncached)
  else
    metric.observe = compile(metric, "shmetrics_observe", nil, update_uncached)
  end
  return setmetatable(metric, Metric)
end

function Metric:del(labels)
  local keys = keys_of(labels, self.label_count)
  if not keys then
    return perform(refuse, self, C.SHMETRICS_WRONG_LABELS)
  end
  return perform(delete, self, keys)
end

function Metric:reset()
  return perform(reset, self)
end

return Metric
