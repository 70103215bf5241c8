-- Reads the arguments of init. A wrong one throws, so that it is not overlooked.

local is_metric_name = require("declare").is_metric_name

local DEFAULT_LOOKUP_SIZE = 131072
local UNITS = { [""] = 1, k = 2 ^ 10, m = 2 ^ 20, g = 2 ^ 30 }
local MIN_SIZE, MAX_SIZE = 64 * UNITS.k, 16 * UNITS.g

local function size_of(size)
  local number, unit = tostring(size):lower():match("^(%d+)([kmg]?)$")
  local bytes = number and number * UNITS[unit]
  return bytes and bytes >= MIN_SIZE and bytes <= MAX_SIZE and bytes
end

local function mode_of(mode)
  return type(mode) == "string" and mode:find("^0?[0-7][0-7][0-7]$") and tonumber(mode, 8)
end

local function count_of(count)
  return type(count) == "number" and count >= 1 and math.floor(count)
end

local function string_of(s)
  return (type(s) == "string" or type(s) == "number") and tostring(s)
end

-- A worker's working directory is not the configuration's.
local function path_of(path)
  return type(path) == "string" and path:find("^/") and path
end

local function option(options, name, default, parse, want)
  if not options[name] then
    return default
  end
  return parse(options[name])
    or error(("shmetrics: the option %s is '%s', and must be %s"):format(name, tostring(options[name]), want), 0)
end

-- In the result, zero and "" leave the choice to the library.
return function(name, options_or_prefix)
  local options = type(options_or_prefix) == "table" and options_or_prefix or { prefix = options_or_prefix }
  local dict = ngx.shared[name]
  local dict_size = dict and math.min(math.max(dict:capacity(), MIN_SIZE), MAX_SIZE)
  local settings = {
    prefix = option(options, "prefix", "", string_of, "a string"),
    error_metric_name = option(options, "error_metric_name", "nginx_metric_errors_total", string_of, "a string"),
    lookup_max_size = option(options, "lookup_max_size", DEFAULT_LOOKUP_SIZE, count_of, "a number from 1"),
    segment = option(options, "segment", "/dev/shm/" .. name, path_of, "an absolute path"),
    size = option(options, "size", dict_size or 0, size_of, "from 64k to 16g"),
    mode = option(options, "mode", 0, mode_of, 'a string such as "0640"'),
    group = option(options, "group", "", string_of, "a group's name or number"),
  }
  settings.error_metric = settings.prefix .. settings.error_metric_name
  if settings.error_metric_name == "" or not is_metric_name(settings.error_metric) then
    error("shmetrics: prefix and error_metric_name give the invalid name '" .. settings.error_metric .. "'", 0)
  end
  return settings
end
