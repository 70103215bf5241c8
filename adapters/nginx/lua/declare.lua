-- Checks a metric's definition. The library does too, but the master has to answer without it.

local C = require("ffi").C
local apisix = require("apisix")
local attach = require("attach")
local log = require("log")
local Metric = require("metric")
local names = require("names")

local MODES = {
  shared = C.SHMETRICS_SHARED,
  live_sum = C.SHMETRICS_LIVE_SUM,
  live_max = C.SHMETRICS_LIVE_MAX,
  live_min = C.SHMETRICS_LIVE_MIN,
  per_worker = C.SHMETRICS_PER_WORKER,
}
local OPTION_NAMES = { exptime = true, max_series = true, mode = true }
local SUMMARY_OPTION_NAMES = { exptime = true, max_series = true, max_age = true, age_buckets = true }
local SUFFIXES = {
  [C.SHMETRICS_HISTOGRAM] = { "", "_bucket", "_count", "_sum" },
  [C.SHMETRICS_SUMMARY] = { "", "_count", "_sum" },
}
local MOST_COUNT = 2 ^ 31 - 1

-- Each check throws a plain sentence, which declare catches.
local function check(condition, ...)
  if not condition then
    error(table.concat({ ... }), 0)
  end
end

---@class MetricOptions
---@field ttl number
---@field max_series integer
---@field mode integer
---@field max_age number
---@field age_buckets integer
---@field is_local boolean whether local_storage.lua removes its series
---@field ends_with_worker boolean
---@field is_refreshed boolean whether refresh.lua makes its resets

local function checked_seconds(options, name)
  local seconds = tonumber(options[name] or 0)
  check(seconds and seconds >= 0, name, " is ", log.quote(options[name]), ", and must be seconds")
  return seconds
end

local function checked_count(options, name)
  local count = tonumber(options[name] or 0)
  check(count and count >= 0 and count <= MOST_COUNT and count % 1 == 0,
    name, " is ", log.quote(options[name]), ", and must be a whole number from 0")
  return count
end

local function checked_option_table(typ, options)
  for name in pairs(options) do
    if typ == C.SHMETRICS_SUMMARY then
      check(SUMMARY_OPTION_NAMES[name],
        "the option ", log.quote(name), " is not exptime, max_series, max_age or age_buckets")
    else
      check(OPTION_NAMES[name], "the option ", log.quote(name), " is not exptime, max_series or mode")
    end
  end
  local mode = options.mode == nil and C.SHMETRICS_DEFAULT_MODE or MODES[options.mode]
  check(mode, "mode is ", log.quote(options.mode), ", and must be shared, live_sum, live_max, live_min or per_worker")
  check(not options.mode or typ == C.SHMETRICS_GAUGE, "only a gauge has a mode")
  return {
    ttl = checked_seconds(options, "exptime"),
    max_series = checked_count(options, "max_series"),
    mode = mode,
    max_age = checked_seconds(options, "max_age"),
    age_buckets = checked_count(options, "age_buckets"),
  }
end

-- given is a table of options, APISIX's exptime, or Kong's LOCAL_STORAGE.
local function checked_options(prometheus, typ, name, given)
  local exptime = tonumber(given) or 0
  local options = checked_option_table(typ, type(given) == "table" and given or { exptime = exptime > 0 and exptime })
  local is_gauge = typ == C.SHMETRICS_GAUGE
  local wants_local = is_gauge and given == prometheus.LOCAL_STORAGE
  options.is_local = wants_local and prometheus._has_dict
  local is_live = options.mode ~= C.SHMETRICS_DEFAULT_MODE and options.mode ~= C.SHMETRICS_SHARED
  local is_info = options.mode == C.SHMETRICS_DEFAULT_MODE and name:find("_info$") ~= nil
  -- A live gauge's reset also removes other workers' shares, which a series that stayed would keep.
  options.is_refreshed = is_gauge and not is_live
  if wants_local and not options.is_local then
    options.mode = C.SHMETRICS_LIVE_MAX
  end
  options.ends_with_worker = wants_local or is_live or is_info
  return options
end

local function checked_labels(typ, mode, label_names)
  check(type(label_names) == "table", "the label names are not a table")
  local taken = {
    le = typ == C.SHMETRICS_HISTOGRAM, quantile = typ == C.SHMETRICS_SUMMARY, worker = mode == C.SHMETRICS_PER_WORKER,
  }
  local copy = {}
  for i, name in ipairs(label_names) do
    check(names.is_label(name) and not taken[name],
      "the label name ", log.quote(name), " is invalid, reserved or repeated")
    copy[i] = name
    taken[name] = true
  end
  return copy
end

-- Returns the bounds in order, without repeats or +Inf.
local function checked_buckets(buckets)
  check(type(buckets) == "table", "the buckets are not a table")
  local bounds = {}
  local seen = { [math.huge] = true }
  for _, bucket in ipairs(buckets) do
    local bound = tonumber(bucket)
    check(bound and bound == bound, "the bucket ", log.quote(bucket), " is not a number")
    if not seen[bound] then
      table.insert(bounds, bound)
      seen[bound] = true
    end
  end
  table.sort(bounds)
  return bounds
end

local function checked_quantiles(quantiles)
  check(type(quantiles) == "table", "the quantiles are not a table")
  local ranks = {}
  for key, quantile in pairs(quantiles) do
    check(type(key) == "number" and key >= 1, "the quantiles must be a list, as in {0.5, 0.99}")
    local rank = tonumber(quantile)
    check(rank and rank >= 0 and rank <= 1, "the quantile ", log.quote(quantile), " must be from 0 to 1")
    table.insert(ranks, rank)
  end
  return ranks
end

-- Takes the names that a metric puts on the page, unless another has one of them.
local function claim_names(taken, typ, name)
  local suffixes = SUFFIXES[typ] or { "" }
  for _, suffix in ipairs(suffixes) do
    check(not taken[name .. suffix], "it is a duplicate of ", log.quote(taken[name .. suffix]))
  end
  for _, suffix in ipairs(suffixes) do
    taken[name .. suffix] = name
  end
end

local function checked_definition(prometheus, given)
  local name = given.name
  check(type(name) == "string" and name ~= "" and names.is_metric(prometheus.prefix .. name),
    "the name is invalid or reserved")
  local options = checked_options(prometheus, given.typ, name, given.options)
  local definition = {
    typ = given.typ,
    name = name,
    help = tostring(given.help or ""),
    label_names = checked_labels(given.typ, options.mode, given.label_names or {}),
    buckets = checked_buckets(given.buckets or {}),
    quantiles = checked_quantiles(given.quantiles or {}),
    _options = options,
  }
  if options.max_series == 0 then
    options.max_series = apisix.default_max_series(prometheus, definition)
  end
  claim_names(prometheus._names, given.typ, name)
  return definition
end

---@param prometheus Prometheus
---@param given {typ: integer, name: any, help: any, label_names: any, buckets: any, quantiles: any, options: any}
---@return Metric? metric
---@return string? problem which has been logged and counted
return function(prometheus, given)
  local ok, definition = pcall(checked_definition, prometheus, given)
  if not ok then
    local problem = tostring(definition)
    prometheus:log_error("shmetrics: cannot register ", log.quote(given.name), ": ", problem)
    return nil, problem
  end
  local metric = Metric.new(prometheus, definition)
  prometheus.registry[metric.name] = metric
  table.insert(prometheus._metrics, metric)
  if prometheus._registry then
    attach.register(metric)
  end
  return metric
end
