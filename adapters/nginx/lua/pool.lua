-- The memory of a worker's bound series. They lie side by side, and each is known by its address.
-- As objects of their own they would be scattered, and an update among many would wait longer for memory.

local ffi = require("ffi")
local library = require("library")

local CHUNK_SERIES = 256

---@alias Address number is exact, since LuaJIT's memory lies below 2^47

local cast, SERIES_POINTER = ffi.cast, ffi.typeof("shmetrics_series *")

-- An address keeps nothing alive, so this does.
local pool = { chunks = {} }

-- Series that no cache has. Each is released when it is taken, so that emptying a cache is quick.
local spare = {}

---@param address Address
---@return ffi.cdata* series
function pool.series(address)
  local series = cast(SERIES_POINTER, address)
  return series
end

local function add_chunk()
  local release = library.calls.shmetrics_release
  local chunk = ffi.new("shmetrics_series[?]", CHUNK_SERIES)
  pool.chunks[#pool.chunks + 1] = ffi.gc(chunk, function() -- for when the Lua state is closed
    for i = 0, CHUNK_SERIES - 1 do
      release(chunk + i)
    end
  end)
  for i = CHUNK_SERIES - 1, 0, -1 do
    pool.give_back(tonumber(cast("uintptr_t", chunk + i)))
  end
end

---Returns a series that is ready to bind.
---@return Address
function pool.take()
  if #spare == 0 then
    add_chunk()
  end
  local address = table.remove(spare)
  library.calls.shmetrics_release(pool.series(address))
  return address
end

---@param address Address
function pool.give_back(address)
  spare[#spare + 1] = address
end

---@param addresses Address[]
function pool.give_back_all(addresses)
  table.move(addresses, 1, #addresses, #spare + 1, spare)
end

return pool
