-- The API of nginx-lua-prometheus, on a shmetrics segment. See docs/nginx.md.
--
-- This file needs libshmetrics.so beside it. That holds a Go runtime, which
-- does not survive fork, so the master only takes notes: each worker loads the
-- library and registers the metrics for itself.

local ffi = require("ffi")

local ngx, type, tonumber = ngx, type, tonumber

-- Kong's copy has a metric_data of its own, which prints.
local AS_KONG = ... == "kong.plugins.prometheus.prometheus"

local DEFAULT_BUCKETS = {
  0.005, 0.01, 0.02, 0.03, 0.05, 0.075, 0.1, 0.2, 0.3, 0.4, 0.5, 0.75, 1, 1.5, 2, 3, 4, 5, 10,
}
local DEFAULT_LOOKUP_SIZE = 131072
local MIN_SEGMENT_SIZE = 65536
local MAX_BACKLOG = 100000 -- calls that wait for a segment
local RETRY_SECONDS = 1


---- The library, as shmetrics.h declares it ----

local ABI = 1
local OK, FORKED, MISSING, UNBOUND = 0, 2, 3, 4
local COUNTER, GAUGE, HISTOGRAM = 1, 2, 3
local WRONG_LABELS, BAD_VALUE = 1, 2

-- The module may be loaded twice, under two names.
if not pcall(ffi.typeof, "shmetrics_series") then
  ffi.cdef([[
    typedef struct { const char *data; size_t len; } shmetrics_text;
    typedef struct { char text[512]; } shmetrics_error;
    typedef struct { uint64_t opaque[10]; } shmetrics_series;
    typedef struct {
      shmetrics_text path, error_metric, group;
      int64_t size;
      uint32_t mode;
      int follow;
    } shmetrics_options;
    typedef struct {
      int type;
      shmetrics_text name, help;
      const shmetrics_text *labels;
      size_t label_count;
      const double *bounds;
      size_t bound_count;
      double ttl;
    } shmetrics_definition;

    int shmetrics_abi(void);
    int shmetrics_open(const shmetrics_options *, uintptr_t *, shmetrics_error *);
    int shmetrics_page(uintptr_t, shmetrics_text *, shmetrics_error *);
    int shmetrics_register(uintptr_t, const shmetrics_definition *, uintptr_t *, shmetrics_error *);
    int shmetrics_forget(uintptr_t);
    int shmetrics_delete(uintptr_t, const shmetrics_text *, size_t);
    int shmetrics_reset(uintptr_t);
    int shmetrics_refuse(uintptr_t, int);
    int shmetrics_bind(uintptr_t, const shmetrics_text *, size_t, shmetrics_series *);
    int shmetrics_release(shmetrics_series *);
    int shmetrics_counter_add(shmetrics_series *, double);
    int shmetrics_gauge_add(shmetrics_series *, double);
    int shmetrics_gauge_set(shmetrics_series *, double);
    int shmetrics_observe(shmetrics_series *, double);

    // libc, under names that no other module declares.
    void shmetrics_libc_free(const void *) asm("free");
    int shmetrics_libc_close(int) asm("close");
    int shmetrics_libc_eventfd(unsigned, int) asm("eventfd");
    int shmetrics_libc_eventfd_read(int, uint64_t *) asm("eventfd_read");
  ]])
end

local LIBRARY_PATH = (debug.getinfo(1, "S").source:match("^@(.*/)") or "./") .. "libshmetrics.so"

local new_series = ffi.typeof("shmetrics_series")
local new_texts = ffi.typeof("shmetrics_text[?]")
local failure = ffi.new("shmetrics_error")
local lib

local function load_library()
  local ok, loaded = pcall(ffi.load, LIBRARY_PATH)
  if not ok then
    return "cannot load the library: " .. loaded
  end
  if loaded.shmetrics_abi() ~= ABI then
    return LIBRARY_PATH .. " and prometheus.lua are of different versions: install both, and reload"
  end
  lib = loaded
end

local function explain(status)
  if status == FORKED then
    return "the library cannot be used in a process that was forked after loading it"
  end
  return ffi.string(failure.text)
end

-- The caller keeps the strings alive for as long as it uses the texts.
local function fill_texts(texts, strings, count)
  for i = 1, count do
    texts[i - 1].data, texts[i - 1].len = strings[i], #strings[i]
  end
  return texts
end

local function text(s)
  return { s, #s }
end


---- Attaching ----

-- Logs a problem once for as long as it lasts.
local function report(owner, problem)
  if problem ~= owner._problem then
    owner._problem = problem
    ngx.log(ngx.ERR, "shmetrics: ", problem)
  end
  return nil, problem
end

local function checked(prometheus, status)
  if status ~= OK then
    return report(prometheus, explain(status))
  end
end

-- A ticket is good once, among all the processes that inherit it.
local function new_ticket()
  local CLOEXEC, NONBLOCK = 0x80000, 0x800
  local fd = ffi.new("int[1]", ffi.C.shmetrics_libc_eventfd(1, CLOEXEC + NONBLOCK))
  return ffi.gc(fd, function(t) ffi.C.shmetrics_libc_close(t[0]) end)
end

local function take_ticket(ticket)
  return ffi.C.shmetrics_libc_eventfd_read(ticket[0], ffi.new("uint64_t[1]")) == 0
end

local function in_master()
  return ngx.get_phase() == "init"
end

-- Keeps a call for when there is a segment. One worker makes the master's.
local function postpone(prometheus, call)
  local backlog = prometheus._backlog
  if in_master() then
    backlog = prometheus._master_backlog
    backlog.ticket = backlog.ticket or new_ticket()
  end
  if #backlog < MAX_BACKLOG then
    backlog[#backlog + 1] = call
  else
    backlog.dropped = (backlog.dropped or 0) + 1
  end
end

local function replay(prometheus, backlog)
  for _, call in ipairs(backlog) do
    call()
  end
  if backlog.dropped then
    prometheus._errors:inc(backlog.dropped)
  end
end

local function is_privileged_agent()
  local ok, process = pcall(require, "ngx.process") -- only OpenResty has it
  return ok and process.type() == "privileged agent"
end

local function open(prometheus)
  local problem = not lib and load_library()
  if problem then
    return report(prometheus, problem)
  end
  local settings, registry = prometheus._settings, ffi.new("uintptr_t[1]")
  local status = lib.shmetrics_open(ffi.new("shmetrics_options", {
    path = text(settings.segment), error_metric = text(settings.error_metric), group = text(settings.group),
    size = settings.size, mode = settings.mode, follow = is_privileged_agent() and 1 or 0,
  }), registry, failure)
  if status == OK then
    return registry[0]
  elseif status == MISSING then
    return nil, "no worker has created " .. settings.segment .. " yet"
  end
  return report(prometheus, explain(status))
end

local function forget(owned)
  lib.shmetrics_forget(owned[0])
end

-- Registers a metric in the segment, which may have no room for it yet.
local function enrol(metric)
  local prometheus, count = metric.parent, metric.label_count
  local labels = fill_texts(new_texts(count), metric.label_names, count)
  local bounds = ffi.new("double[?]", #metric.buckets, metric.buckets)
  local owned = ffi.new("uintptr_t[1]")
  metric._texts, metric._bounds = labels, bounds -- a pointer in a struct keeps nothing alive
  local status = lib.shmetrics_register(prometheus._registry, ffi.new("shmetrics_definition", {
    type = metric.typ, name = text(metric._full_name), help = text(metric.help), ttl = metric._ttl,
    labels = labels, label_count = count, bounds = bounds, bound_count = #metric.buckets,
  }), owned, failure)
  if status ~= OK then
    metric._retry_at = ngx.now() + RETRY_SECONDS
    return report(metric, explain(status))
  end
  metric._owned, metric._handle = ffi.gc(owned, forget), owned[0]
end

local attach

local function retry(exiting, prometheus)
  prometheus._retrying = false
  if not exiting then
    attach(prometheus)
  end
end

-- Returns true once this process has the segment, and keeps trying until then.
function attach(prometheus)
  if prometheus._registry then
    return true
  elseif in_master() then
    return nil, "the master process has no metrics"
  end
  local registry, problem = open(prometheus)
  if not registry then
    prometheus._retrying = prometheus._retrying or ngx.timer.at(RETRY_SECONDS, retry, prometheus)
    return nil, problem
  end
  local inherited, own = prometheus._master_backlog, prometheus._backlog
  prometheus._registry, prometheus._master_backlog, prometheus._backlog = registry, nil, nil
  for _, metric in ipairs(prometheus._metrics) do
    enrol(metric)
  end
  if inherited.ticket and take_ticket(inherited.ticket) then
    replay(prometheus, inherited)
  end
  replay(prometheus, own)
  return true
end

local function attached(prometheus)
  return prometheus._registry or not prometheus._retrying and attach(prometheus)
end

-- Calls action(metric, a, b, c) with the metric registered: now, or when there is a segment.
local function perform(action, metric, a, b, c)
  local prometheus = metric.parent
  if not metric._handle then
    if not attached(prometheus) then
      return postpone(prometheus, function() perform(action, metric, a, b, c) end)
    end
    if not metric._handle and ngx.now() >= metric._retry_at then
      enrol(metric) -- counts its own failure
    elseif not metric._handle and metric ~= prometheus._errors then
      prometheus._errors:inc()
    end
    if not metric._handle then
      return
    end
  end
  return checked(prometheus, action(metric, a, b, c))
end


---- The label cache ----

-- A metric's series are the leaves of a tree of tables, one level for each
-- label. Without labels, the root holds the one series under the key 1.
local NO_LABELS = { 1 }

-- A full cache replaces one series in this many misses. Label sets in frequent
-- use soon get in, and a scan of many others costs little.
local ADMIT_ONE_IN = 16

-- Removes the leaf whose keys are paths[first..last], and the tables that it leaves empty.
local function prune(node, paths, first, last)
  local key = paths[first]
  local child = node[key]
  if first == last then
    lib.shmetrics_release(child)
  elseif not prune(child, paths, first + 1, last) then
    return false
  end
  node[key] = nil
  return next(node) == nil
end

-- Returns a free slot, which is the oldest series' if the cache is full, or nil.
local function make_room(cache)
  if cache.size < cache.limit then
    cache.size = cache.size + 1
    return cache.size - 1
  end
  cache.misses = cache.misses + 1
  if cache.misses % ADMIT_ONE_IN == 0 then
    local slot = cache.oldest
    cache.oldest = (slot + 1) % cache.limit
    prune(cache.root, cache.paths, slot * cache.depth + 1, (slot + 1) * cache.depth)
    return slot
  end
end

local function cache_put(cache, keys, series)
  local slot = make_room(cache)
  if not slot then
    return false
  end
  local node, depth = cache.root, cache.depth
  for i = 1, depth do
    local key = keys[i]
    cache.paths[slot * depth + i] = key
    node[key] = node[key] or i < depth and {} or series
    node = node[key]
  end
  return true
end

local function cache_get(cache, keys)
  local node = cache.root
  for i = 1, cache.depth do
    node = node and node[keys[i]]
  end
  return node
end

local function new_cache(label_count, limit)
  return { root = {}, paths = {}, depth = math.max(label_count, 1), limit = limit, size = 0, oldest = 0, misses = 0 }
end


---- Updates ----

-- Returns a label value in a form that can be a table's key, or nil.
local function key_of(value)
  local kind = type(value)
  if kind == "number" and value == value then
    return value == 0 and 0 or value -- a table takes -0 for 0
  elseif kind == "string" or kind == "boolean" or kind == "nil" then
    return value
  end
  local ok, s = pcall(tostring, value)
  return ok and type(s) == "string" and s or nil
end

-- Returns a copy of the label values, since callers reuse their tables, or nil if they are wrong.
local function keys_of(metric, labels)
  local count = metric.label_count
  if not labels then
    return count == 0 and NO_LABELS or nil
  elseif type(labels) ~= "table" or labels[count + 1] ~= nil then
    return nil
  end
  local keys = count == 0 and NO_LABELS or {}
  for i = 1, count do
    keys[i] = key_of(labels[i])
    if keys[i] == nil then
      return nil
    end
  end
  return keys
end

local function texts_of(metric, keys)
  local strings = metric._strings
  for i = 1, metric.label_count do
    strings[i] = tostring(keys[i])
  end
  return fill_texts(metric._texts, strings, metric.label_count)
end

local function refuse(metric, reason)
  return lib.shmetrics_refuse(metric._handle, reason)
end

local function bind_and_update(metric, update, value, keys)
  local series = cache_get(metric._cache, keys)
  if series then
    return lib[update](series, value)
  end
  series = new_series()
  local status = lib.shmetrics_bind(metric._handle, texts_of(metric, keys), metric.label_count, series)
  if status == FORKED then
    return status
  end
  lib[update](series, value)
  -- A flood that the segment has no room for must not push out the rest.
  if status == UNBOUND or not cache_put(metric._cache, keys, series) then
    lib.shmetrics_release(series)
  end
  return OK
end

-- A bad value must not create its series, so this cannot be left to the library.
local function acceptable(metric, value)
  return value and (metric.typ == GAUGE or value >= (metric.typ == COUNTER and 0 or -math.huge))
end

local function update_uncached(metric, update, value, labels)
  local keys = keys_of(metric, labels)
  if not keys then
    return perform(refuse, metric, WRONG_LABELS)
  elseif not acceptable(metric, value) then
    return perform(refuse, metric, BAD_VALUE)
  end
  return perform(bind_and_update, metric, update, value, keys)
end

-- Each method of each metric is compiled from this, with its lookup spelled
-- out. A loop would end LuaJIT's traces, and shared code would branch by metric.
local METHOD = [[
local type, tonumber, root, metric, default, library, uncached, checked = ...
return function(_, value, labels)
  if type(value) ~= "number" then
    value = tonumber(value or default)
  end
  if value and $WELL_FORMED then
    local node = root
    $LOOKUP
    if node then
      local status = library().$UPDATE(node, value)
      if status == 0 then
        return
      end
      return checked(metric.parent, status)
    end
  end
  return uncached(metric, "$UPDATE", value, labels)
end
]]

local function library()
  return lib
end

local function compile(metric, update, default)
  local count = metric.label_count
  local parts = {
    WELL_FORMED = ('type(labels) == "table" and labels[%d] == nil'):format(count + 1),
    LOOKUP = "",
    UPDATE = update,
  }
  for i = 1, count do
    parts.LOOKUP = parts.LOOKUP .. ("node = node and node[labels[%d]] "):format(i)
  end
  if count == 0 then
    parts.WELL_FORMED, parts.LOOKUP = "(not labels or " .. parts.WELL_FORMED .. ")", "node = node[1]"
  end
  local source = METHOD:gsub("%$([%u_]+)", parts)
  local chunk = assert(loadstring(source, "=prometheus.lua: " .. metric.name))
  return chunk(type, tonumber, metric._cache.root, metric, default, library, update_uncached, checked)
end

local function delete(metric, keys)
  return lib.shmetrics_delete(metric._handle, texts_of(metric, keys), metric.label_count)
end

local function reset(metric)
  return lib.shmetrics_reset(metric._handle)
end

local Metric = {}
Metric.__index = Metric

function Metric:del(labels)
  local keys = keys_of(self, labels)
  if not keys then
    return perform(refuse, self, WRONG_LABELS)
  end
  return perform(delete, self, keys)
end

function Metric:reset()
  return perform(reset, self)
end


---- Declaring ----

-- The library checks names too, but the master has to answer without it.
local function is_name(name, pattern)
  return type(name) == "string" and name:find(pattern) and not name:find("^__") and not name:find("^shmetrics_")
end

local function is_metric_name(name)
  return is_name(name, "^[a-zA-Z_:][a-zA-Z0-9_:]*$")
end

local function checked_labels(typ, names)
  if type(names) ~= "table" then
    return nil, "the label names are not a table"
  end
  local copy, seen = {}, { le = typ == HISTOGRAM }
  for i, name in ipairs(names) do
    if not is_name(name, "^[a-zA-Z_][a-zA-Z0-9_]*$") or seen[name] then
      return nil, "the label name '" .. tostring(name) .. "' is invalid, reserved or repeated"
    end
    copy[i], seen[name] = name, true
  end
  return copy
end

-- Returns the bounds in order, without repeats or +Inf.
local function checked_buckets(buckets)
  if type(buckets) ~= "table" then
    return nil, "the buckets are not a table"
  end
  local bounds, seen = {}, { [math.huge] = true }
  for _, bucket in ipairs(buckets) do
    local bound = tonumber(bucket)
    if not bound or bound ~= bound then
      return nil, "the bucket '" .. tostring(bucket) .. "' is not a number"
    elseif not seen[bound] then
      bounds[#bounds + 1], seen[bound] = bound, true
    end
  end
  table.sort(bounds)
  return bounds
end

-- Takes the names that a metric puts on the page, unless another has one of them.
local function claim_names(taken, typ, name)
  local names = typ == HISTOGRAM and { name, name .. "_bucket", name .. "_count", name .. "_sum" } or { name }
  for _, each in ipairs(names) do
    if taken[each] then
      return "it is a duplicate of '" .. taken[each] .. "'"
    end
  end
  for _, each in ipairs(names) do
    taken[each] = name
  end
end

local function new_metric(prometheus, typ, name, help, label_names, buckets, exptime)
  if type(name) ~= "string" or name == "" or not is_metric_name(prometheus.prefix .. name) then
    return nil, "the name is invalid or reserved"
  end
  local labels, bad_labels = checked_labels(typ, label_names or {})
  local bounds, bad_buckets = checked_buckets(buckets or {})
  local problem = bad_labels or bad_buckets or claim_names(prometheus._names, typ, name)
  if problem then
    return nil, problem
  end
  exptime = tonumber(exptime) -- Kong passes LOCAL_STORAGE here
  return setmetatable({
    parent = prometheus, typ = typ, name = name, help = tostring(help or ""),
    label_names = labels, label_count = #labels, buckets = bounds,
    _full_name = prometheus.prefix .. name, _ttl = exptime and exptime > 0 and exptime or 0,
    _cache = new_cache(#labels, prometheus._settings.lookup_max_size), _strings = {},
  }, Metric)
end

local function declare(prometheus, typ, name, ...)
  local metric, problem = new_metric(prometheus, typ, name, ...)
  if not metric then
    prometheus:log_error("shmetrics: cannot register '", tostring(name), "': ", problem)
    return nil, problem
  end
  if typ == COUNTER then
    metric.inc = compile(metric, "shmetrics_counter_add", 1)
  elseif typ == GAUGE then
    metric.inc = compile(metric, "shmetrics_gauge_add", 1)
    metric.set = compile(metric, "shmetrics_gauge_set")
  else
    metric.observe = compile(metric, "shmetrics_observe")
  end
  prometheus.registry[name] = metric
  table.insert(prometheus._metrics, metric)
  if prometheus._registry then
    enrol(metric)
  end
  return metric
end


---- Options ----

local UNITS = { [""] = 1, k = 2 ^ 10, m = 2 ^ 20, g = 2 ^ 30 }

local function size_of(size)
  local number, unit = tostring(size):lower():match("^(%d+)([kmg]?)$")
  local bytes = number and number * UNITS[unit]
  return bytes and bytes >= MIN_SEGMENT_SIZE and bytes <= 16 * UNITS.g and bytes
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

local function option(options, name, default, parse, want)
  if not options[name] then
    return default
  end
  return parse(options[name])
    or error(("shmetrics: the option %s is '%s', and must be %s"):format(name, tostring(options[name]), want), 0)
end

local function settings_of(name, options)
  local dict = ngx.shared[name]
  local settings = {
    prefix = option(options, "prefix", "", string_of, "a string"),
    error_metric_name = option(options, "error_metric_name", "nginx_metric_errors_total", string_of, "a string"),
    lookup_max_size = option(options, "lookup_max_size", DEFAULT_LOOKUP_SIZE, count_of, "a number from 1"),
    segment = option(options, "segment", "/dev/shm/" .. name, string_of, "a path"),
    size = option(options, "size", dict and math.max(dict:capacity(), MIN_SEGMENT_SIZE) or 0, size_of, "from 64k to 16g"),
    mode = option(options, "mode", 0, mode_of, 'a string such as "0640"'),
    group = option(options, "group", "", string_of, "a group's name or number"),
  }
  settings.error_metric = settings.prefix .. settings.error_metric_name
  if not is_metric_name(settings.error_metric) then
    error("shmetrics: prefix and error_metric_name give the invalid name '" .. settings.error_metric .. "'", 0)
  end
  return settings
end


---- The API ----

local Prometheus = { LOCAL_STORAGE = true }
Prometheus.__index = Prometheus

function Prometheus.init(name, options)
  name = name or "prometheus_metrics"
  local settings = settings_of(name, type(options) == "table" and options or { prefix = options })
  local self = setmetatable({
    initialized = true, dict_name = name, dict = ngx.shared[name], prefix = settings.prefix, registry = {},
    _settings = settings, _metrics = {}, _names = {}, _backlog = {}, _master_backlog = {},
  }, Prometheus)
  self._errors = self:counter(settings.error_metric_name, "Updates and registrations that workers refused.")
  attach(self)
  return self
end

function Prometheus:init_worker()
  attach(self)
end

function Prometheus:counter(name, help, label_names, exptime)
  return declare(self, COUNTER, name, help, label_names, nil, exptime)
end

function Prometheus:gauge(name, help, label_names, exptime)
  return declare(self, GAUGE, name, help, label_names, nil, exptime)
end

function Prometheus:histogram(name, help, label_names, buckets, exptime)
  return declare(self, HISTOGRAM, name, help, label_names, buckets or DEFAULT_BUCKETS, exptime)
end

function Prometheus:log_error(...)
  ngx.log(ngx.ERR, ...)
  self._errors:inc()
end

function Prometheus:log_error_kv(key, value, err)
  self:log_error("cannot set '", tostring(key), "' to '", tostring(value), "': ", tostring(err))
end

local function render(prometheus)
  local ok, problem = attach(prometheus)
  if not ok then
    return nil, problem
  end
  local out = ffi.new("shmetrics_text")
  local status = lib.shmetrics_page(prometheus._registry, out, failure)
  if status ~= OK then
    return checked(prometheus, status)
  end
  local page = ffi.string(out.data, out.len)
  ffi.C.shmetrics_libc_free(out.data)
  return page
end

local function lines_of(page)
  local lines, count, from = {}, 0, 1
  while from <= #page do
    local to = page:find("\n", from, true) or #page
    count = count + 1
    lines[count], from = page:sub(from, to), to + 1
  end
  return lines
end

function Prometheus:metric_data(write)
  local page, problem = render(self)
  write = write or AS_KONG and ngx.print
  if not write then
    return lines_of(page or ""), problem
  end
  write(page or "")
  return nil, problem
end

function Prometheus:collect()
  local page, problem = render(self)
  if not page then
    ngx.status = ngx.HTTP_INTERNAL_SERVER_ERROR
  end
  ngx.header.content_type = "text/plain; version=0.0.4; charset=utf-8"
  ngx.print(page or "shmetrics: " .. problem .. "\n")
end

return Prometheus
