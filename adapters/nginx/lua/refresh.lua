-- A gauge's reset() is put off until its handler ends, and then removes only the
-- series that were not written again. Gateways refresh a gauge by reset() and
-- set(), and a scrape in between would miss series.
--
-- A death before the handler's end loses the reset.

local host = require("host")
local library = require("library")
local series = require("series")

-- A handler that runs on, as in a timer's loop, is done with the gauge after so many seconds without a write.
local IDLE_SECONDS = 5
local FIRST_PAUSE = 0.001
local LONGEST_PAUSE = 0.016
local WATCHDOG_PAUSE = 0.05

---@class Refresh
---@field metric Metric
---@field handler thread|false false for one that cannot yield, and so has ended before any other runs
---@field stale table<string, {values: string[], bits: string?}> the series to remove, by id
---@field written_at number
---@field is_watched boolean whether the handler's light thread has run since the watchdog did

local refresh = {}

local function current_handler()
  return host.can_yield() and coroutine.running()
end

local function is_pending(pending)
  return pending.metric._refreshes[pending.handler] == pending
end

local function finish(pending)
  if not is_pending(pending) then
    return
  end
  local metric = pending.metric
  metric._refreshes[pending.handler] = nil
  metric._is_refreshing = next(metric._refreshes) ~= nil
  for _, stale in pairs(pending.stale) do
    -- A value that has changed was written by another worker, after the reset.
    if series.read_bits(metric, stale.values) == stale.bits then
      series.delete(metric, stale.values)
    end
  end
end

local function has_ended(handler)
  local status = coroutine.status(handler)
  return status == "dead" or status == "zombie"
end

-- Runs as a light thread of the handler. nginx ends the response only after it,
-- so whoever has the response finds the reset done.
local function watch(pending)
  local pause = FIRST_PAUSE
  repeat
    pending.is_watched = true
    ngx.sleep(pause)
    pause = math.min(2 * pause, LONGEST_PAUSE)
  until not is_pending(pending) or has_ended(pending.handler) or ngx.now() - pending.written_at > IDLE_SECONDS
  finish(pending)
end

-- Runs as a timer, and finishes a reset that has no light thread. ngx.exit and errors end those.
local function watchdog(_, pending)
  while pending.is_watched and is_pending(pending) do
    pending.is_watched = false
    ngx.sleep(WATCHDOG_PAUSE)
  end
  finish(pending)
end

---Finishes the resets of the calling handler, and of those that have ended without yielding.
---@param metric Metric
function refresh.finish_own(metric)
  for handler, pending in pairs(metric._refreshes) do
    if not handler or handler == coroutine.running() then
      finish(pending)
    end
  end
end

---@param metric Metric a gauge
function refresh.begin(metric)
  refresh.finish_own(metric)
  local pending = { metric = metric, handler = current_handler(), stale = {}, written_at = ngx.now() }
  for id, values in pairs(series.list(metric)) do
    pending.stale[id] = { values = values, bits = series.read_bits(metric, values) }
  end
  library.calls.shmetrics_reset_overflow(metric._handle)
  if next(pending.stale) == nil then
    return
  end
  metric._refreshes[pending.handler] = pending
  metric._is_refreshing = true
  local ok, has_timer = pcall(ngx.timer.at, 0, watchdog, pending)
  if not ok or not has_timer or ngx.get_phase() == "exit_worker" then
    finish(pending)
  elseif pending.handler then
    ngx.thread.spawn(watch, pending)
  end
end

---Keeps a series that is about to be written. Returns true if it was to be removed, and so counts as zero.
---@param metric Metric
---@param id string
---@return boolean
function refresh.keep(metric, id)
  local was_stale = false
  for _, pending in pairs(metric._refreshes) do
    was_stale = was_stale or pending.stale[id] ~= nil
    pending.stale[id] = nil
    if pending.handler == coroutine.running() then
      pending.written_at = ngx.now()
    end
  end
  return was_stale
end

return refresh
