-- The API of nginx-lua-prometheus, on a shmetrics segment. See docs/nginx.md.
-- It needs libshmetrics.so and privileged beside it.
--
-- "make nginx" joins this from adapters/nginx/loader.lua and adapters/nginx/lua.

local required_as = ...
local global_require = require
local modules = {}
local loaded = {}

-- A module's argument is the name that the whole file was required by.
local function require(name)
  if not modules[name] then
    return global_require(name)
  end
  loaded[name] = loaded[name] or modules[name](required_as)
  return loaded[name]
end
