-- A metric's bound series, as the leaves of a tree of tables with one level for
-- each key. The root table is never replaced: compiled methods hold it.

-- A full cache replaces one series in this many misses. Label sets in frequent
-- use soon get in, and a scan of many others costs little.
local ADMIT_ONE_IN = 16

---@class Cache
local Cache = {}
Cache.__index = Cache

---@param depth integer keys for each series
---@param limit integer
---@param release fun(series: ffi.cdata*) is called with each series that is pushed out
---@return Cache
function Cache.new(depth, limit, release)
  return setmetatable({
    root = {}, depth = depth, limit = limit, release = release,
    paths = {}, -- each slot's keys, one slot after another
    size = 0, oldest = 0, misses = 0,
  }, Cache)
end

-- Removes the leaf whose keys are paths[first..last], and the tables that it leaves empty.
local function prune(cache, node, first, last)
  local key = cache.paths[first]
  if first == last then
    cache.release(node[key])
  elseif not prune(cache, node[key], first + 1, last) then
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
    prune(cache, cache.root, slot * cache.depth + 1, (slot + 1) * cache.depth)
    return slot
  end
end

---Takes a series that the cache does not have, or returns false.
---@param keys Keys
---@param series ffi.cdata*
---@return boolean
function Cache:put(keys, series)
  local slot = make_room(self)
  if not slot then
    return false
  end
  local node = self.root
  local depth = self.depth
  for i = 1, depth do
    local key = keys[i]
    self.paths[slot * depth + i] = key
    node[key] = node[key] or i < depth and {} or series
    node = node[key]
  end
  return true
end

---@param keys Keys
---@return ffi.cdata*?
function Cache:get(keys)
  local node = self.root
  for i = 1, self.depth do
    node = node and node[keys[i]]
  end
  return node
end

return Cache
