-- Times updates inside a worker. It needs the module "sets" and the dictionary "ready".

local ffi = require("ffi")
ffi.cdef("int clock_gettime(int, long *);")

local prometheus = require("prometheus").init("unused", { segment = require("sets").segment })
local counter = prometheus:counter("requests_total", "", { "host", "route", "status" })
local histogram = prometheus:histogram("latency_seconds", "", { "host", "route", "status" })
local dict = ngx.shared.ready

-- Every loop takes the next of these, so that LuaJIT can hoist no lookup.
local sets, keys, values = require("sets").labels, {}, {}
for i = 1, #sets do
  keys[i] = "k" .. i -- the dictionary's best case: it hashes the key at every call
  assert(dict:safe_set(keys[i], 0))
end
for i = 1, 1024 do
  values[i] = 0.002 * 10000 ^ math.random() -- from 2 ms to 20 s, in every bucket
end

local band = bit.band
local loops = {}

function loops.dict(n, mask)
  for i = 1, n do
    dict:incr(keys[band(i, mask) + 1], 1)
  end
end

function loops.inc(n, mask)
  for i = 1, n do
    counter:inc(1, sets[band(i, mask) + 1])
  end
end

function loops.observe(n, mask)
  for i = 1, n do
    histogram:observe(values[band(i, 1023) + 1], sets[band(i, mask) + 1])
  end
end

local THREAD_CPU_TIME, time = 3, ffi.new("long[2]")

local function nanoseconds()
  ffi.C.clock_gettime(THREAD_CPU_TIME, time)
  return tonumber(time[0]) * 1e9 + tonumber(time[1])
end

-- Runs loops by turns over the first series sets, a power of two, and prints the cost of a call in each.
return function(names, calls, series)
  for name in names:gmatch("%a+") do
    local began = nanoseconds()
    loops[name](calls, series - 1)
    ngx.say((nanoseconds() - began) / calls)
  end
end
