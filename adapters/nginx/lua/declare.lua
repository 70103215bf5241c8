-- Checks a metric's definition. The library does too, but the master has to answer without it.

local ffi = require("ffi")
local attach = require("attach")
local Metric = require("metric")

local HISTOGRAM = ffi.C.SHMETRICS_HISTOGRAM

local declare = {}

local function is_name(name, pattern)
  return type(name) == "string" and name:find(pattern) and not name:find("^__") and not name:find("^shmetrics_")
end

function declare.is_metric_name(name)
  return is_name(name, "^[a-zA-Z_:][a-zA-Z0-9_:]*$")
end

local function checked_labels(typ, names)
  if type(names) ~= "table" then
    return nil, "the label names are not a table"
  end
  local copy, seen = {}, { le = typ == HISTOGRAM }
  for i, name in ipairs(names) do
    if not is_name(name, "^[a-zA-Z_][a-zA-Z0-9_]*$") or seen[name] then
      return nil, "the label name '" .. tostring(name) .. "' is invalid, reserved or repeated"
    end
    copy[i], seen[name] = name, true
  end
  return copy
end

-- Returns the bounds in order, without repeats or +Inf.
local function checked_buckets(buckets)
  if type(buckets) ~= "table" then
    return nil, "the buckets are not a table"
  end
  local bounds, seen = {}, { [math.huge] = true }
  for _, bucket in ipairs(buckets) do
    local bound = tonumber(bucket)
    if not bound or bound ~= bound then
      return nil, "the bucket '" .. tostring(bucket) .. "' is not a number"
    elseif not seen[bound] then
      bounds[#bounds + 1], seen[bound] = bound, true
    end
  end
  table.sort(bounds)
  return bounds
end

-- Takes the names that a metric puts on the page, unless another has one of them.
local function claim_names(taken, typ, name)
  local names = typ == HISTOGRAM and { name, name .. "_bucket", name .. "_count", name .. "_sum" } or { name }
  for _, each in ipairs(names) do
    if taken[each] then
      return "it is a duplicate of '" .. taken[each] .. "'"
    end
  end
  for _, each in ipairs(names) do
    taken[each] = name
  end
end

local function definition_of(prometheus, typ, name, help, label_names, buckets)
  if type(name) ~= "string" or name == "" or not declare.is_metric_name(prometheus.prefix .. name) then
    return nil, "the name is invalid or reserved"
  end
  local labels, bad_labels = checked_labels(typ, label_names or {})
  local bounds, bad_buckets = checked_buckets(buckets or {})
  local problem = bad_labels or bad_buckets or claim_names(prometheus._names, typ, name)
  if problem then
    return nil, problem
  end
  return { typ = typ, name = name, help = tostring(help or ""), label_names = labels, buckets = bounds }
end

-- Returns the metric, or nil and a problem that has been logged and counted.
function declare.metric(prometheus, typ, name, help, label_names, buckets, exptime)
  local definition, problem = definition_of(prometheus, typ, name, help, label_names, buckets)
  if not definition then
    prometheus:log_error("shmetrics: cannot register '", tostring(name), "': ", problem)
    return nil, problem
  end
  local ttl = tonumber(exptime) -- Kong passes LOCAL_STORAGE here
  local metric = Metric.new(prometheus, definition, ttl and ttl > 0 and ttl or 0)
  prometheus.registry[name] = metric
  table.insert(prometheus._metrics, metric)
  if prometheus._registry then
    attach.enrol(metric)
  end
  return metric
end

return declare
