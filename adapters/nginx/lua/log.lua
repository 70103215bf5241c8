-- What goes to nginx's error log.

local ffi = require("ffi")
local library = require("library")

local C = ffi.C

local REFUSAL_INTERVAL = 10 -- seconds between two lines for one metric and reason
local MAX_VALUE_BYTES = 100
local MAX_VALUES = 32

local LEVELS = {
  [C.SHMETRICS_LOG_INFO] = ngx.INFO,
  [C.SHMETRICS_LOG_WARNING] = ngx.WARN,
  [C.SHMETRICS_LOG_ERROR] = ngx.ERR,
}

local log = {}

local function escape_byte(byte)
  return ("\\x%02X"):format(byte:byte())
end

---Quotes what a request may have sent, so that it cannot forge a line or drive a terminal.
---As in nginx's access log, all but printable ASCII is escaped.
---@param value any
---@return string
function log.quote(value)
  local ok, text = pcall(tostring, value)
  if not ok or type(text) ~= "string" then
    return type(value)
  end
  local escaped = text:sub(1, MAX_VALUE_BYTES):gsub('[%c"\\\128-\255]', escape_byte)
  if #text > MAX_VALUE_BYTES then
    return ('"%s"... (%d bytes)'):format(escaped, #text)
  end
  return type(value) == "string" and '"' .. escaped .. '"' or escaped
end

local function quote_labels(labels)
  if type(labels) ~= "table" then
    return log.quote(labels)
  end
  local quoted = {}
  for i = 1, math.min(table.maxn(labels), MAX_VALUES) do
    quoted[i] = log.quote(labels[i])
  end
  return "{" .. table.concat(quoted, ", ") .. "}"
end

---Logs a refused update, unless the metric's last one for that reason was just now.
---@param metric Metric
---@param reason string
---@param value any
---@param labels any
function log.refusal(metric, reason, value, labels)
  local last = metric._refusals[reason] or { logged_at = -math.huge, skipped = 0 }
  if math.abs(ngx.now() - last.logged_at) < REFUSAL_INTERVAL then
    last.skipped = last.skipped + 1
    return
  end
  metric._refusals[reason] = { logged_at = ngx.now(), skipped = 0 }
  local skipped = last.skipped > 0 and (" (and %d more since the last such line)"):format(last.skipped) or ""
  ngx.log(ngx.ERR, "shmetrics: ", metric._full_name, "{", table.concat(metric.label_names, ", "), "}",
    " refused an update (", reason, "): value ", log.quote(value), ", labels ", quote_labels(labels), skipped)
end

---Passes on the lines that the library has kept. It cannot call back into compiled Lua.
---@param registry ffi.cdata*
function log.library_lines(registry)
  local line = ffi.new("shmetrics_error")
  local level = library.calls.shmetrics_take_log(registry, line)
  while level ~= 0 do
    ngx.log(LEVELS[level] or ngx.ERR, "shmetrics: ", ffi.string(line.text))
    level = library.calls.shmetrics_take_log(registry, line)
  end
end

return log
