-- The addresses of a metric's bound series, as the leaves of a tree of tables with one level for each key.
--
-- A full cache takes no more, and after many misses it starts again empty. Replacing
-- single series would be far slower: LuaJIT then rehashes a nearly full table each time.

local pool = require("pool")

-- A full cache starts again after so many misses for each series that it has.
-- Filling it again then adds little to what those misses have cost.
local MISSES_PER_SERIES = 8

-- About what LuaJIT and the library take for each part, without the keys' own bytes.
local SERIES_BYTES = 340
local BRANCH_BYTES = 128
local KEY_BYTES = 80

-- The caches that have series, and what those have together. A dropped metric's cache stays until all are emptied.
local all = { caches = {}, size = 0, bytes = 0, misses = 0 }

---@class Cache
---@field root table
local Cache = {}
Cache.__index = Cache

---@param depth integer keys for each series
---@param limit integer of this cache's series
---@param byte_limit number of all caches together
---@return Cache
function Cache.new(depth, limit, byte_limit)
  return setmetatable({
    root = {}, depth = depth, limit = limit, byte_limit = byte_limit, series = {}, bytes = 0, misses = 0,
  }, Cache)
end

local function empty(cache)
  pool.give_back_all(cache.series)
  all.caches[cache] = nil
  all.size = all.size - #cache.series
  all.bytes = all.bytes - cache.bytes
  cache.root = {}
  cache.series = {}
  cache.bytes = 0
  cache.misses = 0
end

local function empty_all()
  for cache in pairs(all.caches) do
    empty(cache)
  end
  all.misses = 0
end

-- Returns false if the series is to stay out.
local function make_room(cache)
  if #cache.series >= cache.limit then
    cache.misses = cache.misses + 1
    if cache.misses < MISSES_PER_SERIES * cache.limit then
      return false
    end
    empty(cache)
  end
  if all.bytes >= cache.byte_limit then
    all.misses = all.misses + 1
    if all.misses < MISSES_PER_SERIES * all.size then
      return false
    end
    empty_all()
  end
  return true
end

-- Returns the bytes that the new leaf adds.
local function add_leaf(node, depth, keys, address)
  local bytes = SERIES_BYTES
  for i = 1, depth do
    local key = keys[i]
    local length = type(key) == "string" and #key or 0
    bytes = bytes + length -- the library's copy
    if not node[key] then
      node[key] = i < depth and {} or address
      bytes = bytes + KEY_BYTES + length + (i < depth and BRANCH_BYTES or 0)
    end
    node = node[key]
  end
  return bytes
end

---Offers a series that the cache does not have.
---@param keys Keys
---@param address Address
function Cache:put(keys, address)
  if not make_room(self) then
    return pool.give_back(address)
  end
  local bytes = add_leaf(self.root, self.depth, keys, address)
  self.series[#self.series + 1] = address
  self.bytes = self.bytes + bytes
  all.caches[self] = true
  all.size = all.size + 1
  all.bytes = all.bytes + bytes
end

---@param keys Keys
---@return Address?
function Cache:get(keys)
  local node = self.root
  for i = 1, self.depth do
    node = node and node[keys[i]]
  end
  return node
end

return Cache
