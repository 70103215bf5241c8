-- The page, as the library renders it.

local ffi = require("ffi")
local attach = require("attach")
local library = require("library")

-- Under a name that no other module declares.
ffi.cdef('void shmetrics_libc_free(const void *) asm("free");')

local page = {}

-- Returns the text, or nil and the problem.
function page.render(prometheus)
  local ok, problem = attach.ensure(prometheus)
  if not ok then
    return nil, problem
  end
  local out = ffi.new("shmetrics_text")
  local status = library.calls.shmetrics_page(prometheus._registry, out, library.failure)
  if status ~= ffi.C.SHMETRICS_OK then
    return attach.check(prometheus, status)
  end
  local text = ffi.string(out.data, out.len)
  ffi.C.shmetrics_libc_free(out.data)
  return text
end

-- Each line keeps its newline.
function page.lines(text)
  local lines, count, from = {}, 0, 1
  while from <= #text do
    local to = text:find("\n", from, true) or #text
    count = count + 1
    lines[count], from = text:sub(from, to), to + 1
  end
  return lines
end

return page
