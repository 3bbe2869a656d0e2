$builds = if ($env:CWLOCK_CACHE_DIR) { "$env:CWLOCK_CACHE_DIR/builds" }
elseif ($windows) { "$env:LOCALAPPDATA/cwlock/cwlock/Cache/builds" }
elseif ($env:XDG_CACHE_HOME) { "$env:XDG_CACHE_HOME/cwlock/builds" }
else { "$HOME/.cache/cwlock/builds" }

# These very builds are installed.
function Test-Built([string[]]$keys) {
    if ($env:CWLOCK_REBUILD -or -not (Test-Python)) { return $false }
    return -not (Invoke-Inventory (@('unbuilt') + $keys))
}

function Find-Nvcc([string]$major, [string]$hint, [string[]]$sms) {
    $toolkit = if ($env:CUDA_HOME) { $env:CUDA_HOME } else { $env:CUDA_PATH }
    if ($toolkit) {
        $root = $toolkit -replace '/targets/.*'
        # conda on Windows puts programs under Library.
        $nvcc = @("$root/bin/nvcc$exe", "$root/Library/bin/nvcc$exe").Where({ [IO.File]::Exists($_) })[0]
        if (-not $nvcc) { Die "CUDA_HOME is $toolkit, which has no bin/nvcc" $hint }
    } else {
        $nvcc = @(Get-Command nvcc -CommandType Application -ErrorAction Ignore)[0].Source
        if (-not $nvcc) { Die 'the source builds need nvcc, which is not on PATH' $hint }
    }
    $release = [regex]::Match("$(& $nvcc --version)", 'release [\d.]+, V([\d.]+)').Groups[1].Value
    if ($release.Split('.')[0] -ne $major) {
        Die "$nvcc is CUDA $release, and this lock needs CUDA $major" $hint
    }
    $known = & $nvcc --list-gpu-code
    foreach ($sm in $sms) {
        if ($known -notcontains "sm_$sm") {
            Die "$nvcc is CUDA $release, which cannot compile for sm_$sm" $hint
        }
    }
    return @{ Path = $nvcc; Release = $release }
}

# For builds that may never call it.
function Test-Nvcc([string]$major, [string]$hint, [string[]]$sms) {
    try { return Find-Nvcc $major $hint $sms }
    catch { return @{ Release = 'none'; Lacking = "$_" } }
}

function Add-Folders([string]$variable, [string[]]$folders) {
    $all = @($folders) + [Environment]::GetEnvironmentVariable($variable)
    [Environment]::SetEnvironmentVariable($variable, $all.Where({ $_ }) -join [IO.Path]::PathSeparator)
}

function Get-Folders([string]$parent) {
    if ([IO.Directory]::Exists($parent)) { [IO.Directory]::GetDirectories($parent) | Sort-Object }
}

function Use-Toolkit($nvcc) {
    # The nvcc on PATH may be a wrapper; the program itself knows where it lies.
    $steps = (& $nvcc.Path --dryrun -c probe.cu 2>&1) -join "`n"
    $here = [regex]::Match($steps, '_HERE_=([^\r\n]+)').Groups[1].Value
    if (-not $here) { $here = [IO.Path]::GetDirectoryName($nvcc.Path) }
    $root = [IO.Path]::GetFullPath("$here/..") -replace '/targets/.*'
    $env:CUDA_HOME = $env:CUDA_PATH = $root
    $env:CUDACXX = "$root/bin/nvcc$exe"
    Add-Folders PATH $scripts, "$root/bin", "$root/nvvm/bin"
    # torch refuses to build in a Visual Studio prompt without this.
    if ($env:VSCMD_ARG_TGT_ARCH) { $env:DISTUTILS_USE_SDK = '1' }
    if ($windows) { return }
    # torch's headers include cuBLAS's and others', which a small toolkit lacks and the wheels have.
    $wheels = Get-Folders "$venv/lib" | ForEach-Object { Get-Folders "$_/site-packages/nvidia" }
    Add-Folders CPATH (@($wheels) -notmatch '/cuda_(runtime|nvcc)$').ForEach({ "$_/include" })
    # conda keeps the toolkit's headers and libraries apart, under targets/.
    foreach ($folder in @(Get-Folders "$root/targets").Where({ [IO.File]::Exists("$_/bin/nvcc") })) {
        $env:CUDA_HOME = $folder
        Add-Folders CPATH "$folder/include", "$folder/include/cccl"
        Add-Folders LIBRARY_PATH "$folder/lib", "$folder/lib/stubs"
    }
}

# As many jobs of that size as fit in free memory, and at most one per core.
function Get-JobCount([int]$gb) {
    $kb = if ($windows) { (Get-CimInstance Win32_OperatingSystem).FreePhysicalMemory }
    else { [regex]::Match([IO.File]::ReadAllText('/proc/meminfo'), 'MemAvailable: *(\d+)').Groups[1].Value }
    $fit = [int][Math]::Floor([double]$kb / 1MB / $gb)
    return [Math]::Max(1, [Math]::Min($fit, [Environment]::ProcessorCount))
}

# uv's cache ignores torch, the toolkit and the GPU, so each combination gets a cache of its own.
function Build-Package($nvcc, $name, $key, $jobs, $gb, $isolation, [string[]]$settings) {
    if (Test-Built @("$name=$key")) { return }
    $cache = "$builds/$name-$key-$($nvcc.Release)"
    $limit = [Environment]::GetEnvironmentVariable($jobs)
    $settings += "$jobs=$(if ($limit) { $limit } else { Get-JobCount $gb })"
    Say "Building $name (toolkit: $($nvcc.Release)) with $settings"
    if ($nvcc.Lacking) { Say "If the build of $name looks for CUDA, it will fail:`n$($nvcc.Lacking)" }
    if ($env:CWLOCK_REBUILD -and (Test-Path -LiteralPath $cache)) {
        Remove-Item -LiteralPath $cache -Recurse -Force
    }
    Invoke-Uv 'pip', 'uninstall', '--quiet', '--python', $python, $name
    $before = [Environment]::GetEnvironmentVariables()
    foreach ($setting in $settings) {
        $variable, $value = $setting -split '=', 2
        [Environment]::SetEnvironmentVariable($variable, $value)
    }
    $inPlace = @(if ($isolation -ne 'isolated') { "--no-build-isolation-package=$name" })
    Invoke-Uv ($install + @('-r', $effective, '--group', "build-$name", '--cache-dir', $cache) + $inPlace)
    Restore-Variables $before
    Invoke-Inventory 'note', "$name=$key"
}
