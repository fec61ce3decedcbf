-- This stands in for attachment.lua when a process with no history reads a tenant that has none.
-- While a cluster moves a tenant, it refuses a script that names a key which does not exist.

local evicted_through = 0
local function objection() end

