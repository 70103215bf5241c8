-- A gauge's updates while it is not registered. A dropped step would leave the
-- gauge wrong for good, once the step that undoes it had come through.

local series = require("series")

local waiting = {}

---Keeps an update: the last set of its series, or the total of the steps since.
---@param metric Metric
---@param method Method
---@param value number
---@param keys Keys
function waiting.keep(metric, method, value, keys)
  local all = metric._waiting or { count = 0, by_id = {} }
  metric._waiting = all
  local id = series.id(metric, keys)
  if not all.by_id[id] and all.count < metric.parent._settings.lookup_max_size then
    all.by_id[id] = { keys = keys }
    all.count = all.count + 1
  end
  local update = all.by_id[id] or {}
  if method.is_set then
    update.set_to = value
    update.steps = nil
  else
    update.steps = (update.steps or 0) + value
  end
end

---@param metric Metric that has just been registered
function waiting.catch_up(metric)
  local updates = metric._waiting and metric._waiting.by_id or {}
  metric._waiting = nil
  for _, update in pairs(updates) do
    local labels = metric.label_count > 0 and update.keys or nil
    if update.set_to then
      metric:set(update.set_to, labels)
    end
    if update.steps then
      metric:inc(update.steps, labels)
    end
  end
end

return waiting
