-- Opens the segment in a worker and registers the metrics there. Either may
-- fail, and is then tried again by later calls.

local ffi = require("ffi")
local library = require("library")

local C, text = ffi.C, library.text

local RETRY_SECONDS = 1

local attach = {}

-- Keeps the owner from trying again at once, and logs a problem once for as long as it lasts.
local function fail(owner, problem, level)
  if problem ~= owner._problem then
    ngx.log(level or ngx.ERR, "shmetrics: ", problem)
  end
  owner._problem, owner._retry_at = problem, ngx.now() + RETRY_SECONDS
  return nil, problem
end

local function is_due(owner)
  return ngx.now() >= (owner._retry_at or 0)
end

-- Returns nothing, or nil and the problem that a status stands for.
function attach.check(owner, status)
  if status ~= C.SHMETRICS_OK then
    return fail(owner, library.explain(status))
  end
end

local function in_master()
  return ngx.get_phase() == "init"
end

-- OpenResty's privileged agent, which APISIX and Kong start, stays root.
local function in_privileged_agent()
  local ok, kind = pcall(function() return require("ngx.process").type() end)
  return ok and kind == "privileged agent"
end

local function open(prometheus)
  local problem = library.load()
  if problem then
    return fail(prometheus, problem)
  end
  local settings, registry = prometheus._settings, ffi.new("shmetrics_registry[1]")
  local status = library.calls.shmetrics_open(ffi.new("shmetrics_options", {
    path = text(settings.segment), error_metric = text(settings.error_metric), group = text(settings.group),
    size = settings.size, mode = settings.mode, follow = in_privileged_agent() and 1 or 0,
  }), registry, library.failure)
  if status == C.SHMETRICS_MISSING then
    return fail(prometheus, "no worker has created " .. settings.segment .. " yet", ngx.INFO)
  elseif status ~= C.SHMETRICS_OK then
    return attach.check(prometheus, status)
  end
  return registry[0]
end

-- Registers a metric in the segment, which may have no room for it yet. The library counts a failure.
function attach.enrol(metric)
  local count, handle = metric.label_count, ffi.new("shmetrics_metric[1]")
  local status = library.calls.shmetrics_register(metric.parent._registry, ffi.new("shmetrics_definition", {
    type = metric.typ, name = text(metric._full_name), help = text(metric.help), ttl = metric._ttl,
    labels = library.fill_texts(metric._texts, metric.label_names, count), label_count = count,
    bounds = metric._bounds, bound_count = #metric.buckets,
  }), handle, library.failure)
  if status ~= C.SHMETRICS_OK then
    return attach.check(metric, status)
  end
  metric._handle = handle[0]
  return true
end

-- Returns true once this process has the segment, or nil and the problem.
function attach.ensure(prometheus)
  if prometheus._registry then
    return true
  elseif in_master() then
    return nil, "the master process has no metrics"
  elseif not is_due(prometheus) then
    return nil, prometheus._problem
  end
  local registry, problem = open(prometheus)
  if not registry then
    return nil, problem
  end
  prometheus._registry = registry
  for _, metric in ipairs(prometheus._metrics) do
    attach.enrol(metric)
  end
  prometheus._notes:replay()
  prometheus._errors:inc(prometheus._dropped)
  return true
end

-- Returns true if the metric is registered. If not, it has counted the update that wanted it.
local function ensure_enrolled(metric)
  local prometheus = metric.parent
  local ok, problem = attach.ensure(prometheus)
  if not ok then
    prometheus._dropped = prometheus._dropped + 1
    return nil, problem
  elseif metric._handle then
    return true
  elseif is_due(metric) then
    return attach.enrol(metric)
  elseif metric ~= prometheus._errors then
    prometheus._errors:inc()
  end
  return nil, metric._problem
end

-- Calls action(metric, a, b, c), which returns a status, with the metric registered.
function attach.perform(action, metric, a, b, c)
  if not metric._handle then
    if in_master() then
      return metric.parent._notes:add(attach.perform, action, metric, a, b, c)
    end
    local ok, problem = ensure_enrolled(metric)
    if not ok then
      return nil, problem
    end
  end
  return attach.check(metric.parent, action(metric, a, b, c))
end

return attach
