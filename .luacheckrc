std = "ngx_lua"

-- "make nginx" appends the code that fills and calls these.
files["adapters/nginx/loader.lua"] = { ignore = { "211/require", "221/modules", "241/loaded" } }
-- Kong replaces ngx.shared, and Debian's nginx has no stream subsystem to be in.
files["e2e/nginx/testdata/kong.lua"] = { globals = { "ngx.shared", "ngx.config.subsystem" } }
