-- Reads the arguments of init. A wrong value throws, so that it is not overlooked.

local C = require("ffi").C
local host = require("host")
local log = require("log")
local names = require("names")

local DEFAULT_LOOKUP_SIZE = 32768
-- About what a cached label set takes. With the collector's slack, the default number stays under 32 MB.
local LABEL_SET_BYTES = 528
local UNITS = { [""] = 1, k = 2 ^ 10, ki = 2 ^ 10, m = 2 ^ 20, mi = 2 ^ 20, g = 2 ^ 30, gi = 2 ^ 30 }
local MIN_SIZE = 64 * UNITS.k
local MAX_SIZE = 16 * UNITS.g
local CLEARINGS = {
  nothing = C.SHMETRICS_CLEAR_NOTHING,
  gauges = C.SHMETRICS_CLEAR_GAUGES,
  all = C.SHMETRICS_CLEAR_ALL,
}
local OPTION_NAMES = {
  "segment", "size", "max_size", "mode", "group", "clear_on_restart", "prefix", "error_metric_name", "lookup_max_size",
}
-- nginx-lua-prometheus and APISIX's fork have these, and here they have nothing to set.
local UNUSED_OPTION_NAMES = { "sync_interval", "remove_expired_keys_interval" }

-- The master must refuse a bad size or mode, and does not load the library, which has parsers for both.
local function size_of(size)
  local digits, unit = tostring(size):lower():match("^%s*([%d.]+)%s*([kmg]?i?)b?%s*$")
  local bytes = tonumber(digits) and UNITS[unit] and math.floor(digits * UNITS[unit])
  return bytes and bytes >= MIN_SIZE and bytes <= MAX_SIZE and bytes
end

local function mode_of(mode)
  local digits = type(mode) == "string" and mode:lower():gsub("^%s*0o", ""):match("^%s*0*([67][0-7][0-7])%s*$")
  return digits and tonumber(digits, 8)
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

local function clearing_of(word)
  return CLEARINGS[word]
end

local function option(options, name, default, parse, want)
  if not options[name] then
    return default
  end
  return parse(options[name])
    or error(("shmetrics: the option %s is '%s', and must be %s"):format(name, tostring(options[name]), want), 0)
end

local function contains(list, wanted)
  for _, item in ipairs(list) do
    if item == wanted then
      return true
    end
  end
  return false
end

-- An unknown name does not throw, since configurations that work may have one.
-- Its level is ERR because nginx drops warnings by default.
local function log_unknown_names(options)
  for name in pairs(options) do
    if not contains(OPTION_NAMES, name) and not contains(UNUSED_OPTION_NAMES, name) then
      ngx.log(ngx.ERR, "shmetrics: init ignores the unknown option ", log.quote(name),
        "; its options are ", table.concat(OPTION_NAMES, ", "))
    end
  end
end

---@class Settings Zero and "" leave the choice to the SHMETRICS_ variables, and then to the defaults.
---@field prefix string
---@field error_metric_name string
---@field error_metric string with the prefix
---@field lookup_max_size integer
---@field lookup_bytes integer for all of a worker's caches
---@field segment string
---@field default_segment string
---@field size integer
---@field max_size integer
---@field dict_size integer
---@field mode integer
---@field group string
---@field clear_on_restart integer
---@field is_kongs_stream boolean
---@field is_mocked boolean the dictionary is a mock, as in Kong's command line, and init names no segment

---@param name string
---@param options_or_prefix table|string|nil
---@param dict_size integer? of the lua_shared_dict, if there is one
---@return Settings
return function(name, options_or_prefix, dict_size)
  local options = type(options_or_prefix) == "table" and options_or_prefix or { prefix = options_or_prefix }
  log_unknown_names(options)
  local settings = {
    prefix = option(options, "prefix", "", string_of, "a string"),
    error_metric_name = option(options, "error_metric_name", "nginx_metric_errors_total", string_of, "a string"),
    lookup_max_size = option(options, "lookup_max_size", DEFAULT_LOOKUP_SIZE, count_of, "a number from 1"),
    segment = option(options, "segment", "", path_of, "an absolute path"),
    default_segment = "/dev/shm/" .. name,
    size = option(options, "size", 0, size_of, "from 64k to 16g"),
    max_size = option(options, "max_size", 0, size_of, "from 64k to 16g"),
    dict_size = dict_size and dict_size > 0 and math.min(math.max(dict_size, MIN_SIZE), MAX_SIZE) or 0,
    mode = option(options, "mode", 0, mode_of, 'a string from "0600" to "0777"'),
    group = option(options, "group", "", string_of, "a group's name or number"),
    clear_on_restart = option(options, "clear_on_restart", 0, clearing_of, '"gauges", "all" or "nothing"'),
    is_kongs_stream = host.is_kongs_stream(name),
  }
  settings.is_mocked = dict_size == 0 and settings.segment == ""
  settings.lookup_bytes = LABEL_SET_BYTES * math.max(settings.lookup_max_size, DEFAULT_LOOKUP_SIZE)
  settings.error_metric = settings.prefix .. settings.error_metric_name
  if settings.error_metric_name == "" or not names.is_metric(settings.error_metric) then
    error("shmetrics: prefix and error_metric_name give the invalid name '" .. settings.error_metric .. "'", 0)
  end
  return settings
end
