# Makes the folder a repository whose branches `main` and `change` each edit the settings.
git init -q -b main
git config user.name author-a
git config user.email author-a@example.com
git add . && git commit -qm "Begin"
git branch change
sed -i 's/0.5/0.1/' config.toml && git commit -qam "Lower the rate"
git checkout -q change
sed -i 's/0.5/0.9/' config.toml && git commit -qam "Raise the rate"
