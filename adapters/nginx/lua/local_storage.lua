-- Kong's LOCAL_STORAGE gauges. Kong sets them in whichever worker answers a
-- scrape, so the latest value is the right one, and none of the live modes shows
-- that. They are default gauges, whose series go once their last writer has ended.
--
-- The lua_shared_dict holds each series' last value, with its writer's pid as the flags.

local libc = require("libc")
local library = require("library")
local pool = require("pool")
local series = require("series")

-- Seconds for which the dictionary keeps the entry of a series that is gone.
local ENTRY_LINGERS = 60

local local_storage = {}

local function set(address, value)
  return library.calls.shmetrics_gauge_set(pool.series(address), value)
end

local function entry_of(metric, id)
  return "shmetrics " .. metric._full_name .. " " .. id
end

---Makes this worker a series' last writer. Call it before the update.
---@param metric Metric
---@param id string
---@param value number|false false for a step, whose result is not known
function local_storage.claim(metric, id, value)
  metric.parent.dict:set(entry_of(metric, id), value, 0, ngx.worker.pid())
end

local function prune_series(metric, id, values)
  local dict = metric.parent.dict
  local entry = entry_of(metric, id)
  local _, writer = dict:get(entry)
  if writer and libc.is_alive(writer) then
    return
  end
  series.delete(metric, values)
  dict:expire(entry, ENTRY_LINGERS)
  -- A worker may have set the series between the look at its writer and the deletion.
  local value, new_writer = dict:get(entry)
  if value and new_writer ~= writer then
    dict:expire(entry, 0)
    series.update(metric, set, value, values)
  end
end

---Removes the series whose last writer has ended.
---@param prometheus Prometheus
function local_storage.prune(prometheus)
  for _, metric in ipairs(prometheus._metrics) do
    if metric._options.is_local and metric._handle then
      for id, values in pairs(series.list(metric)) do
        prune_series(metric, id, values)
      end
    end
  end
end

return local_storage
