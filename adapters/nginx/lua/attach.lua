-- Attaches a worker to the segment and registers the metrics there. Either may
-- fail, and is then tried again by later calls.

local ffi = require("ffi")
local host = require("host")
local library = require("library")
local log = require("log")
local segment = require("segment")
local waiting = require("waiting")

local C = ffi.C
local text = library.text

local RETRY_SECONDS = 1

local attach = {}

---Keeps the owner from trying again at once, and logs a problem once for as long as it lasts.
---@param owner Prometheus|Metric
---@param problem string
---@return nil
---@return string problem
function attach.fail(owner, problem)
  if problem ~= owner._problem then
    ngx.log(ngx.ERR, "shmetrics: ", problem)
  end
  owner._problem = problem
  owner._retry_at = ngx.now() + RETRY_SECONDS
  return nil, problem
end

local function is_due(owner)
  return ngx.now() >= (owner._retry_at or 0)
end

---Registers a metric in the segment, which may have no room for it yet. The library counts a failure.
---@param metric Metric
---@return true? ok
---@return string? problem
function attach.register(metric)
  local config = library.new_struct("shmetrics_metric_config", {
    definition = {
      type = metric.typ,
      name = text(metric._full_name),
      help = text(metric.help),
      labels = library.fill_texts(metric._texts, metric.label_names, metric.label_count),
      label_count = metric.label_count,
      bounds = metric._bounds,
      bound_count = #metric.buckets,
      ttl = metric._options.ttl,
    },
    max_series = metric._options.max_series,
    gauge_mode = metric._options.mode,
    le_spelling = metric.typ == C.SHMETRICS_HISTOGRAM and C.SHMETRICS_LE_NGINX_LUA or 0,
    quantiles = metric._ranks,
    quantile_count = #metric.quantiles,
    max_age = metric._options.max_age,
    age_buckets = metric._options.age_buckets,
  })
  local handle = ffi.new("shmetrics_metric[1]")
  local status = library.calls.shmetrics_register_with(metric.parent._registry, config, handle, library.failure)
  if status ~= C.SHMETRICS_OK then
    return attach.fail(metric, library.explain())
  end
  metric._handle = handle[0]
  waiting.catch_up(metric)
  return true
end

---Makes sure that this process has the segment.
---@param prometheus Prometheus
---@return true? ok
---@return string? problem
function attach.ensure(prometheus)
  if prometheus._registry then
    return true
  elseif host.in_master() then
    return nil, "the master process has no metrics"
  elseif prometheus._settings.is_mocked then
    -- A file of this user's, or of the mock's size, would be in the way of the real workers.
    return nil, "a process with mock dictionaries has no metrics"
  elseif not is_due(prometheus) then
    return nil, prometheus._problem
  end
  prometheus:_start_timer()
  local registry, problem = segment.open(prometheus._settings)
  if not registry then
    return attach.fail(prometheus, problem)
  end
  prometheus._registry = registry
  for _, metric in ipairs(prometheus._metrics) do
    attach.register(metric)
  end
  prometheus._deferred:replay()
  prometheus._errors:inc(prometheus._dropped)
  log.library_lines(registry)
  return true
end

---Is ensure, and also follows a file that was removed or replaced.
---@param prometheus Prometheus
---@return true? ok
---@return string? problem
function attach.keep_up(prometheus)
  local ok, problem = attach.ensure(prometheus)
  if not ok then
    return nil, problem
  end
  local status = library.calls.shmetrics_keep_up(prometheus._registry, library.failure)
  log.library_lines(prometheus._registry)
  if status ~= C.SHMETRICS_OK then
    return attach.fail(prometheus, library.explain())
  end
  return true
end

-- Returns true if the metric is registered. If not, it has counted the update that wanted it.
local function ensure_registered(metric)
  local prometheus = metric.parent
  local ok, problem = attach.ensure(prometheus)
  if not ok then
    prometheus._dropped = prometheus._dropped + 1
    return nil, problem
  elseif metric._handle then
    return true
  elseif is_due(metric) then
    return attach.register(metric)
  elseif metric ~= prometheus._errors then
    prometheus._errors:inc()
  end
  return nil, metric._problem
end

---Calls action(metric, a, b, c) with the metric registered. The master leaves that to a worker.
---@param action function
---@param metric Metric
---@return nil
---@return string? problem
function attach.perform(action, metric, a, b, c)
  if metric._handle then
    return action(metric, a, b, c)
  elseif host.in_master() then
    return metric.parent._deferred:add(function() attach.perform(action, metric, a, b, c) end)
  end
  local ok, problem = ensure_registered(metric)
  if not ok then
    return nil, problem
  end
  return action(metric, a, b, c)
end

return attach
