-- The library's calls on the series of a registered metric.

local ffi = require("ffi")
local libc = require("libc")
local library = require("library")
local pool = require("pool")

local C = ffi.C

local END_OF_VALUE = "\255"
local CHARACTER = [=[(?: [\x00-\x7F]
  | [\xC2-\xDF] [\x80-\xBF]
  | (?: \xE0[\xA0-\xBF] | [\xE1-\xEC\xEE\xEF][\x80-\xBF] | \xED[\x80-\x9F] ) [\x80-\xBF]
  | (?: \xF0[\x90-\xBF] | [\xF1-\xF3][\x80-\xBF] | \xF4[\x80-\x8F] ) [\x80-\xBF]{2} )]=]
local NOT_UTF8 = CHARACTER .. "(*SKIP)(*FAIL)|(?:(?!" .. CHARACTER .. ").)+"

local series = {}

local function texts_of(metric, keys)
  local strings = metric._strings
  for i = 1, metric.label_count do
    strings[i] = tostring(keys[i])
  end
  return library.fill_texts(metric._texts, strings, metric.label_count)
end

---Calls update(address, value) on a series that the cache may not have.
---@param metric Metric
---@param update fun(address: Address, value: number): integer
---@param value number
---@param keys Keys
---@return integer status
function series.update(metric, update, value, keys)
  local address = metric._cache:get(keys)
  if address then
    return update(address, value)
  end
  address = pool.take()
  local texts = texts_of(metric, keys)
  local bind_status = library.calls.shmetrics_bind(metric._handle, texts, metric.label_count, pool.series(address))
  local status = update(address, value)
  -- A flood that the segment has no room for must not push out the rest.
  if bind_status == C.SHMETRICS_OK then
    metric._cache:put(keys, address)
  else
    pool.give_back(address)
  end
  return status
end

---@param metric Metric
---@param keys Keys
---@return integer status
function series.delete(metric, keys)
  return library.calls.shmetrics_delete(metric._handle, texts_of(metric, keys), metric.label_count)
end

---Returns the bits of a gauge's value, in which NaN equals itself, or nil if there is no such series.
---@param metric Metric
---@param keys Keys
---@return string?
function series.read_bits(metric, keys)
  local out = library.new_struct("shmetrics_value")
  local status = library.calls.shmetrics_read(metric._handle, texts_of(metric, keys), metric.label_count, out)
  if status == C.SHMETRICS_OK then
    return ffi.string(ffi.new("double[1]", out.value), ffi.sizeof("double"))
  end
end

-- The segment holds U+FFFD in place of each run of bytes that are not UTF-8.
local function as_stored(value)
  if not value:find("[\128-\255]") then
    return value
  end
  return ngx.re.gsub(value, NOT_UTF8, "\239\191\189", "josx") or value
end

---Returns a string that is the same for all label values that name one series.
---@param metric Metric
---@param keys Keys
---@return string
function series.id(metric, keys)
  local values = {}
  for i = 1, metric.label_count do
    values[i] = as_stored(tostring(keys[i]))
  end
  return table.concat(values, END_OF_VALUE)
end

---Returns the label values of every worker's series, by series.id.
---@param metric Metric
---@return table<string, string[]>
function series.list(metric)
  local text = ffi.new("shmetrics_text")
  local count = ffi.new("size_t[1]")
  if library.calls.shmetrics_list(metric._handle, text, count) ~= C.SHMETRICS_OK then
    return {}
  end
  local next_value = libc.take_text(text):gmatch("(.-)" .. END_OF_VALUE)
  local listed = {}
  for _ = 1, tonumber(count[0]) do
    local values = {}
    for i = 1, metric.label_count do
      values[i] = next_value()
    end
    listed[table.concat(values, END_OF_VALUE)] = values
  end
  return listed
end

return series
