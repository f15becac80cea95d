-- Does little but allocate: builds and drops binary trees, for about two seconds.
local function tree(depth)
  if depth == 0 then return {} end
  return {tree(depth - 1), tree(depth - 1)}
end

local kept = tree(16)
local count = 0
for _ = 1, 1200 do
  count = count + #tree(12)
end
print(count, #kept)
