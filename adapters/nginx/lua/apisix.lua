-- Keeps APISIX's page up under a flood. Its privileged agent renders the page into a
-- dictionary, and its workers serve that copy, or answer 500 if the page did not fit.
-- Here the agent caches a note instead, and a worker that finds the note prints the page itself.

local C = require("ffi").C
local host = require("host")
local page = require("page")

local METRICS_DICT = "prometheus-metrics"
local CACHE_DICT = "prometheus-cache"
-- nginx's allocator takes the rest of a dictionary.
local USABLE_SHARE = 7 / 8
-- It is no sample, and so would fail a scrape.
local NOTE = "shmetrics has no page here: it is too large for " .. CACHE_DICT .. "\n"
-- A full segment of histograms would print a gigabyte, which no scrape waits for.
local MOST_LINES = 250000
-- Whoever has raised the cache above this wants a longer page, and gets more lines in proportion.
local DEFAULT_CACHE_BYTES = 10 * 2 ^ 20 * USABLE_SHARE

local apisix = {}

---Makes the cache's get answer the request when it finds the note. It does nothing in another host.
---@param prometheus Prometheus
function apisix.adopt_cache(prometheus)
  local cache = prometheus.dict_name == METRICS_DICT and ngx.shared[CACHE_DICT]
  if not cache then
    return
  end
  prometheus._cache_bytes = cache:capacity() * USABLE_SHARE
  cache._own_get = cache._own_get or cache.get
  function cache.get(_, key)
    local value, flags = cache:_own_get(key)
    if value == NOTE and host.is_responding() then
      page.print(prometheus)
      return ngx.exit(ngx.HTTP_OK)
    end
    return value, flags
  end
end

---Is page.lines, but gives the agent the note for a page that it could not cache.
---@param prometheus Prometheus
---@return string[]
function apisix.page_lines(prometheus)
  local most_bytes = host.in_privileged_agent() and prometheus._cache_bytes or math.huge
  return page.lines(prometheus, most_bytes) or { NOTE }
end

---Returns the max_series of a metric that sets none. In another host that is 0, for no limit.
---@param prometheus Prometheus
---@param definition {typ: integer, buckets: number[], quantiles: number[]}
---@return integer
function apisix.default_max_series(prometheus, definition)
  if not prometheus._cache_bytes then
    return 0
  end
  local lines = 1
  if definition.typ == C.SHMETRICS_HISTOGRAM then
    lines = #definition.buckets + 3
  elseif definition.typ == C.SHMETRICS_SUMMARY then
    lines = #definition.quantiles + 2
  end
  local scale = math.max(prometheus._cache_bytes / DEFAULT_CACHE_BYTES, 1)
  return math.floor(MOST_LINES * scale / lines)
end

return apisix
