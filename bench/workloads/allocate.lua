-- Does little but allocate: builds and drops small binary trees, for about a second.
local function tree(depth)
  if depth == 0 then return {} end
  return {tree(depth - 1), tree(depth - 1)}
end

local count = 0
for _ = 1, 10000 do
  count = count + #tree(8)
end
print(count)
