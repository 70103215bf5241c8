-- The library has no thread. This timer lets an idle worker follow a replaced
-- file, have the segment swept, and try again to attach.

local attach = require("attach")
local libc = require("libc")
local library = require("library")
local local_storage = require("local_storage")

local INTERVAL = 1
local TICKS_PER_PRUNING = 5

-- Weak, since APISIX calls init again whenever it reloads its plugins.
local instances = setmetatable({}, { __mode = "k" })
local is_started = false
local ticks = 0

local function rely_on_timer(yes)
  if library.calls then
    library.calls.shmetrics_rely_on_timer(yes and 1 or 0)
  end
end

local function tick(premature)
  rely_on_timer(not premature) -- a worker that is exiting may go on counting for long, with no timer
  if premature then
    return
  end
  ticks = ticks + 1
  local prunes = ticks % TICKS_PER_PRUNING == 0 and ngx.worker.id() == 0
  for prometheus in pairs(instances) do
    if attach.keep_up(prometheus) and prunes then
      local_storage.prune(prometheus)
    end
  end
end

local timer = {}

---@param prometheus Prometheus
function timer.add(prometheus)
  instances[prometheus] = true
  -- With lua_code_cache off each request has a state of its own, which a timer would keep for good.
  if not is_started and libc.is_first_state("SHMETRICS_TIMER_" .. ngx.config.subsystem) then
    local ok, started = pcall(ngx.timer.every, INTERVAL, tick) -- a worker that is exiting gets none
    is_started = ok and started
    rely_on_timer(is_started)
  end
end

return timer
