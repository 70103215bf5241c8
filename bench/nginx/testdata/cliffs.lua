-- Times a worker with very many label sets or metrics. Each function prints its figures.

local ffi = require("ffi")
ffi.cdef("int clock_gettime(int, long *);")

local THREAD_CPU_TIME, time = 3, ffi.new("long[2]")

local function nanoseconds()
  ffi.C.clock_gettime(THREAD_CPU_TIME, time)
  return tonumber(time[0]) * 1e9 + tonumber(time[1])
end

-- Prints the cost of each call of work(i).
local function say_cost(first, count, work)
  local began = nanoseconds()
  for i = first, first + count - 1 do
    work(i)
  end
  ngx.say((nanoseconds() - began) / count)
end

local function resident_bytes()
  local file = assert(io.open("/proc/self/status"))
  local kib = file:read("*a"):match("RssAnon:%s*(%d+)")
  file:close()
  return kib * 1024
end

local cliffs = {}

-- Writes ever new label sets to two counters, and the label at the given place is what differs.
function cliffs.flood(prometheus, place)
  local counters = {
    prometheus:counter("a_total", "", { "host", "route", "status" }),
    prometheus:counter("b_total", "", { "host", "route", "status" }),
  }
  local labels = { "h00000.example.com", "/api/v1/item00", "200" }
  local function update(i)
    labels[place] = "/api/v1/item" .. i
    counters[i % 2 + 1]:inc(1, labels)
  end
  collectgarbage()
  local before = resident_bytes()
  for first = 0, 950000, 50000 do
    say_cost(first, 50000, update)
  end
  ngx.say(resident_bytes() - before)
end

-- Registers so many gauges, and then updates them by turns, and resets them.
function cliffs.families(prometheus, count)
  local gauges = {}
  say_cost(0, count, function(i) gauges[i] = prometheus:gauge("g" .. i, "", { "route", "status" }) end)
  local labels = { "/", "200" }
  local function update(i) gauges[i * 7 % count]:inc(1, labels) end
  say_cost(0, count, update)
  say_cost(0, 300000, update)
  say_cost(0, count, function(i) gauges[i]:del(labels) gauges[i]:reset() end)
end

return cliffs
