-- Installed in LuaJIT's default path, so that nginx needs no lua_package_path.
-- It runs the module, which has to stay beside libshmetrics.so.

local prefix = debug.getinfo(1, "S").source:match("^@(.*)share/lua/5%.1/")
return assert(loadfile(prefix .. "lib/shmetrics/prometheus.lua"))(...)
